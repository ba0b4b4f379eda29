-- SPDX-License-Identifier: GPL-2.0-only
-- Parks fibers for good in every way that they can wait, beside some that are no requests.
-- Usage: tarantool parked.lua, in an empty folder.
local fiber, net_box, socket = require("fiber"), require("net.box"), require("socket")
local EVER = 1e6

-- A write to this space waits for a second server, which never comes.
box.cfg({ listen = "unix/:./iproto", memtx_memory = 64 * 2 ^ 20, log_level = 1,
          replication_synchro_quorum = 2, replication_synchro_timeout = EVER })
box.schema.user.grant("guest", "super")
if box.ctl.promote and not _TARANTOOL:find("^2%.6") then box.ctl.promote() end
local orders = box.schema.space.create("orders", { is_sync = true })
orders:create_index("id")

local function start(name, count, work)
  for i = 1, count do
    fiber.create(function()
      fiber.name(name)
      work(i)
    end)
  end
end

local channel, condition = fiber.channel(), fiber.cond()
start("sleeper", 3, function()
  fiber.sleep(EVER) -- SLEEP
end)
start("consumer", 4, function()
  channel:get() -- GET
end)
start(("a name too long to be kept in its fiber "):rep(2), 2, function()
  condition:wait() -- WAIT
end)

fiber.create(function()
  fiber.name("tail call")
  return fiber.sleep(EVER)
end)

local function rows()
  fiber.sleep(EVER) -- GENERATOR
end
start("generator", 2, function()
  for _ in coroutine.wrap(rows) do end -- LOOP
end)

-- The fiber that accepts connections is Tarantool's own.
socket.tcp_server("unix/", "./silent", function(client)
  fiber.name("peer")
  client:read("\n") -- READ
end)
local client = assert(socket.tcp_connect("unix/", "./silent"))

local function part() fiber.sleep(EVER) end
start("gatherer", 2, function()
  local parts = {}
  for i = 1, 5 do
    parts[i] = fiber.new(part)
    parts[i]:set_joinable(true)
  end
  for i = 1, 5 do
    parts[i]:join() -- JOIN
  end
end)

-- These leave fibers that are dead, cached, and idle in iproto's pool.
fiber.new(function() end):set_joinable(true)
start("brief", 20, fiber.yield)
local connection, naps = net_box.connect("unix/:./iproto"), {}
rawset(_G, "nap", function() fiber.sleep(0.02) end)
for i = 1, 40 do naps[i] = connection:call("nap", {}, { is_async = true }) end
for i = 1, 40 do naps[i]:wait_result() end

rawset(_G, "handler", function()
  fiber.sleep(EVER) -- HANDLER
end)
start("caller", 5, function()
  connection:call("handler") -- CALL
end)
start("writer", 3, function(id)
  orders:insert({ id }) -- INSERT
end)
for id = 11, 16 do connection.space.orders:insert({ id }, { is_async = true }) end
connection.space.orders:replace({ 17 }, { is_async = true })

-- The script itself is no request while it joins its workers.
local workers = {}
for i = 1, 3 do
  workers[i] = fiber.new(function()
    fiber.name("worker-" .. i)
    while orders:len() < 10 do fiber.sleep(0.01) end
    if i == 3 then
      io.stdout:write("ready\n")
      io.stdout:flush()
    end
    fiber.sleep(EVER) -- WORKER
  end)
  workers[i]:set_joinable(true)
end
for i = 1, 3 do workers[i]:join() end
client:close()
