-- SPDX-License-Identifier: GPL-2.0-only
local common, URI = require("common"), require("uri")

local orders = common.orders(100)

common.keep_running(function()
  for _, order in ipairs(orders) do
    local base = assert(URI:new("HTTP://" .. order.city .. ".example:80/a/./b/../orders/%7Eall"))
    local link = assert(URI:new("../items/" .. order.items[1].sku .. "?order=" .. order.id, base))
    link:fragment("top")
    assert(link:host() == base:host() and #tostring(link) > 0)
  end
end)
