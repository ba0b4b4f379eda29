-- SPDX-License-Identifier: GPL-2.0-only
-- The workloads' own clock, in milliseconds, and work that takes a given time by it.
local ffi = require("ffi")
ffi.cdef("int clock_gettime(int, long *); int poll(void *, unsigned long, int);")

local MONOTONIC_CLOCK = 1
local time = ffi.new("long[2]")
local clock = {}

function clock.now()
  ffi.C.clock_gettime(MONOTONIC_CLOCK, time)
  return tonumber(time[0]) * 1e3 + tonumber(time[1]) / 1e6
end

function clock.work(ms)
  local deadline = clock.now() + ms
  repeat
    for _ = 1, 1e4 do end
  until clock.now() >= deadline
end

function clock.block(ms)
  ffi.C.poll(nil, 0, ms)
end

return clock
