-- SPDX-License-Identifier: GPL-2.0-only
-- A script for sysbench and for Traffic Server. Each event or request spends as much CPU time in
-- Lua as in string.find(), which is C, and each half has its zone.
local ffi, zone = require("ffi"), require("jit.zone")

ffi.cdef("int clock_gettime(int clock, long time[2]);")
local CLOCK_THREAD_CPUTIME_ID, time = 3, ffi.new("long[2]")
local text = ("a"):rep(100)

local function now()
  ffi.C.clock_gettime(CLOCK_THREAD_CPUTIME_ID, time)
  return tonumber(time[0]) + tonumber(time[1]) / 1e9
end

local function in_lua(stop)
  local x = 0
  repeat
    for i = 1, 4000 do x = (x + i * 0.5) % 1003 end
  until now() > stop
end

local function in_c(stop)
  repeat text:find("a*b") until now() > stop
end

function event()
  local seconds = 0.001 + 0.001 * math.random()
  zone("lua")
  in_lua(now() + seconds)
  zone()
  zone("c")
  in_c(now() + seconds)
  zone()
end

function do_remap()
  event()
  ts.http.set_resp(200, "done")
  return 0
end
