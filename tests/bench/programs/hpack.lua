-- SPDX-License-Identifier: GPL-2.0-only
-- lua-http's compression of HTTP/2 headers.
local common, hpack, headers = require("common"), require("http.hpack"), require("http.headers")

local orders = common.orders(100)
local sender, receiver = hpack.new(2048), hpack.new(2048)

common.keep_running(function()
  for _, order in ipairs(orders) do
    local request = headers.new()
    request:append(":method", order.paid and "GET" or "POST")
    request:append(":path", "/orders/" .. order.id)
    request:append(":authority", order.city:lower() .. ".example")
    request:append("accept", "application/json")
    request:append("cookie", "name=" .. order.customer)
    for name, value in request:each() do
      sender:add_header_indexed(name, value, true)
    end
    local received = assert(receiver:decode_headers(sender:render_data()))
    sender:clear_data()
    assert(received:get(":path") == request:get(":path"))
  end
end)
