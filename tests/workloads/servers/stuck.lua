-- SPDX-License-Identifier: GPL-2.0-only
-- Gets stuck in one way or another, inside two zones. Tests find a line by its "-- MARK".
-- Usage: luajit stuck.lua compiled|interpreted|blocked|deep|churn [COROUTINES]
local ffi = require("ffi")
local has_zones, zone = pcall(require, "jit.zone")
ffi.cdef("int pause(void);")

local function spin()
  local x = 0
  while x >= 0 do x = (x + 1.5) % 1000003 end -- SPIN
end

local function block()
  ffi.C.pause() -- BLOCK
end

local function descend(depth)
  if depth == 0 then block() else descend(depth - 1) end
end

local function await_reply()
  coroutine.yield() -- REPLY
end

local function await_lock()
  coroutine.yield() -- LOCK
end

local function never_started() end -- NEW

local kept = {}
for i = 1, tonumber(arg[2]) or 0 do
  local waiter = coroutine.create(function()
    if i % 4 == 0 then await_lock() else await_reply() end
  end)
  local ended, failed = coroutine.create(function() end), coroutine.create(function() error() end)
  coroutine.resume(waiter)
  coroutine.resume(ended)
  coroutine.resume(failed)
  kept[i] = { waiter, ended, failed, i <= 2 and coroutine.create(never_started) }
end

local function churn()
  local recent = {}
  for i = 1, math.huge do recent[i % 1000 + 1] = { i } end
end

local ways = { compiled = spin, interpreted = spin, blocked = block, deep = descend, churn = churn }
if arg[1] == "interpreted" then jit.off() end
if has_zones then
  zone("request")
  zone("parse")
end
io.stdout:write("ready\n")
io.stdout:flush()
ways[arg[1]](1000) -- CALL
print(#kept)
