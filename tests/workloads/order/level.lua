-- SPDX-License-Identifier: GPL-2.0-only
-- A game that plays for a moment, blocks while it loads a level, flushes its traces, and plays on.
-- It prints when it loaded and flushed by its own clock, in microseconds since the epoch.
-- Usage: luajit level.lua SECONDS_OF_EACH_PLAY
local ffi = require("ffi")
ffi.cdef [[
int usleep(int microseconds);
int gettimeofday(long *time, void *zone);
]]

local function now()
  local time = ffi.new("long[2]")
  ffi.C.gettimeofday(time, nil)
  return tonumber(time[0]) * 1e6 + tonumber(time[1])
end

local function update()
  local sum = 0
  for i = 1, 3e5 do sum = sum + i % 7 end
  return sum
end

local function play()
  local stop = now() + 1e6 * tonumber(arg[1])
  while now() < stop do
    update()
    ffi.C.usleep(10000)
  end
end

local function load_level()
  ffi.C.usleep(200000)
end

-- An inspection finds a flush by there being less machine code than before, so make more of it.
for n = 1, 20 do loadstring("for i = 1, 1000 do math.sin(i * " .. n .. ") end")() end

play()
local loading = now()
load_level()
local loaded = now()
jit.flush()
local flushed = now()
play()
print(("%.0f %.0f %.0f"):format(loading, loaded, flushed))
