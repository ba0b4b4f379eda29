-- SPDX-License-Identifier: GPL-2.0-only
-- Two functions that the JIT inlines into one trace, so neither has a frame on
-- the Lua stack. `heavy` does three times the work of `light`.
-- Usage: luajit inlined.lua [SECONDS]
local seconds = tonumber(arg[1]) or 5
local sin = math.sin

local function light(x)
  if x > 2 then error("out of range") end
  return sin(x + 1)
end

local function heavy(x)
  if x > 2 then error("out of range") end
  return sin(sin(sin(x + 1) + 1) + 1)
end

local function drive(n)
  local x = 0
  for _ = 1, n do
    x = light(x)
    x = heavy(x)
  end
  return x
end

while os.clock() < seconds do drive(1e5) end
print("truth heavy 75.0")
print("truth light 25.0")
