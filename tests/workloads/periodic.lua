-- SPDX-License-Identifier: GPL-2.0-only
-- Spends the first millisecond of every ten, by the wall clock, in tick. Usage: SECONDS
local ffi = require("ffi")
ffi.cdef("int clock_gettime(int, long *);")
local time = ffi.new("long[2]")

local function in_first_tenth()
  ffi.C.clock_gettime(1, time)
  return time[1] % 10000000 < 1000000
end
local function tick() while in_first_tenth() do end end
local function rest() while not in_first_tenth() do end end
jit.off(tick)
jit.off(rest)

while os.clock() < (tonumber(arg[1]) or 5) do tick() rest() end
