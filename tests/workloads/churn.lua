-- SPDX-License-Identifier: GPL-2.0-only
-- Loads, runs and drops new code without end. Usage: luajit churn.lua [SECONDS]
local seconds = tonumber(arg[1]) or 5
local source = [[
local function descend(depth)
  if depth > 0 then return descend(depth - 1) + 1 end
  local x = 0
  for i = 1, 30000 do x = (x + i * 0.5) % 1000003 end
  return x
end
return descend(20) + 1
]]

jit.off()
local count = 0
while os.clock() < seconds do
  count = count + 1
  assert(load(source, "@generated/module_" .. count .. ".lua"))()
end
