-- SPDX-License-Identifier: GPL-2.0-only
-- fixed_time.lua ROUNDS MS EXTRA: as on a machine whose speed never varies, each of two functions
-- uses about MS milliseconds of CPU time in a round, and encode uses EXTRA percent more.
local rounds, seconds, extra = tonumber(arg[1]), tonumber(arg[2]) / 1000, tonumber(arg[3])
jit.off()

local function spin(length)
  local stop = os.clock() + length
  repeat
    for _ = 1, 1000 do end
  until os.clock() >= stop
end

local function decode() spin(seconds * (0.5 + math.random())) end
local function encode() spin(seconds * (0.5 + math.random()) * (1 + extra / 100)) end

for _ = 1, rounds do
  decode()
  encode()
end
