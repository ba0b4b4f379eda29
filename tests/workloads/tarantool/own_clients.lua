-- SPDX-License-Identifier: GPL-2.0-only
-- A server that keeps itself busy for ever, with requests that wait in several ways.
-- Usage: tarantool own_clients.lua, in an empty folder.
local fiber, net_box = require("fiber"), require("net.box")

box.cfg({ listen = "unix/:./iproto", wal_mode = "none", memtx_memory = 64 * 2 ^ 20, log_level = 1 })
box.schema.user.grant("guest", "super")

local function work()
  local x = 0
  for i = 1, 1e5 do x = (x + i * 0.5) % 1000003 end
  fiber.sleep(0.001)
end

local function work_in_two_fibers()
  local first, second = fiber.new(work), fiber.new(work)
  first:set_joinable(true)
  second:set_joinable(true)
  first:join()
  second:join()
end

Handlers = {
  plain = work,
  joining = work_in_two_fibers,
  resuming = function() coroutine.wrap(work)() end,
}

for name in pairs(Handlers) do
  fiber.create(function()
    fiber.name(("the client of the handler that is known as %s"):format(name))
    local server = net_box.connect("unix/:./iproto")
    while true do server:call("Handlers." .. name) end
  end)
end
