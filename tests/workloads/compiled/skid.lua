-- SPDX-License-Identifier: GPL-2.0-only
-- A square root and then an addition, each waiting for the other. A timer finds the processor at
-- the instruction after the slow one, which is that of `fast`. Usage: luajit skid.lua SECONDS
local sqrt = math.sqrt

local function slow(x) return sqrt(x) end
local function fast(x) return x + 1.25 end

local function drive(x)
  for _ = 1, 1e5 do x = fast(slow(x)) end
  return x
end

local seconds = tonumber(arg[1])
while os.clock() < seconds do drive(3) end
