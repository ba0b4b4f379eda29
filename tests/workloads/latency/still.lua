-- SPDX-License-Identifier: GPL-2.0-only
-- Requests that wait for good, 3 * COUNT in receive and COUNT in lock, among coroutines of every
-- kind that is no request. Each line of input makes it do one thing, which it then echoes.
-- Usage: luajit still.lua COUNT
local count, kept = tonumber(arg[1]), {}

local function start(body, ...)
  local thread = coroutine.create(body)
  coroutine.resume(thread, ...)
  return thread
end

local function receive() coroutine.yield() end
local function lock() coroutine.yield() end

local function rows() for i = 1, math.huge do coroutine.yield(i) end end
local function ticks() for i = 1, math.huge do coroutine.yield(i) end end

local function read_rows() for _ in coroutine.wrap(rows) do receive() end end
local function take_lock() lock() end

local function descend(depth)
  if depth == 0 then receive() else descend(depth - 1) end
end

local function pool_member()
  while true do
    local job = coroutine.yield()
    if not job then break end
    pcall(job)
  end
end

local function keep(thread) kept[#kept + 1] = thread end

for _ = 1, count do
  keep(start(read_rows))
  keep(start(read_rows))
  keep(start(take_lock))
  keep(start(pool_member))
  keep(start(pool_member))
  coroutine.resume(kept[#kept], receive)
  keep(start(function() end))
  keep(start(function() error("failed") end))
  keep(coroutine.create(take_lock))
end

local commands = {}
function commands.deep() keep(start(function() descend(5000) end)) end
function commands.block() start(function() io.read() end) end
function commands.abandon()
  kept = {}
  collectgarbage()
  collectgarbage()
end

print("ready")
io.flush()
for _ in coroutine.wrap(ticks) do
  local command = io.read() or os.exit()
  print(command)
  io.flush()
  commands[command]()
end
