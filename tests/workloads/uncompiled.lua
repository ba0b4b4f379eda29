-- SPDX-License-Identifier: GPL-2.0-only
-- Three hot functions: one compiles, two stay interpreted for different reasons.
-- Right: `closures` creates a closure in its loop (bytecode FNEW is not compiled);
-- `switched_off` has the JIT turned off. Usage: luajit uncompiled.lua [SECONDS]
local seconds = tonumber(arg[1]) or 5

local function compiled()
  local x = 0
  for i = 1, 1e5 do x = (x + i * 0.5) % 1000003 end
  return x
end

local function closures()
  local last
  for i = 1, 2e4 do last = function() return i end end
  return last
end

local function switched_off()
  local x = 0
  for i = 1, 1e5 do x = x + i % 7 end
  return x
end
jit.off(switched_off)

while os.clock() < seconds do compiled(); closures(); switched_off() end
