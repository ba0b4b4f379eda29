-- SPDX-License-Identifier: GPL-2.0-only
-- One hot function under two callers; prints each caller's true share of the
-- CPU time. Usage: luajit [-joff] callers.lua [SECONDS]
local seconds = tonumber(arg[1]) or 5
local spent, size = { encode = 0, decode = 0 }, 100003

local function checksum(n)
  local x = 0
  for i = 1, n do x = (x + i * 0.5) % 1000003 end
  return x
end

local function encode() return checksum(3 * size) + 1 end
local function decode() return checksum(size) + 1 end

local function handle()
  local t0 = os.clock()
  encode()
  local t1 = os.clock()
  decode()
  spent.encode = spent.encode + t1 - t0
  spent.decode = spent.decode + os.clock() - t1
  -- Rounds of one length could keep step with the timer, and be met at the same place each time.
  size = 50000 + size * 7919 % 100003
end

while os.clock() < seconds do handle() end

for name, time in pairs(spent) do
  print(("truth %s %.1f"):format(name, 100 * time / os.clock()))
end
