-- SPDX-License-Identifier: GPL-2.0-only
-- Spends time in nested jit.zone zones and prints each one's true share of the
-- CPU time, by the process's own clock. Usage: luajit zones.lua [SECONDS]
local zone = require("jit.zone")
local seconds = tonumber(arg[1]) or 5
local spent = { physics = 0, ai = 0, pathfinding = 0 }

local function burn(name, n)
  local start, x = os.clock(), 0
  for i = 1, n do x = (x + i * 0.5) % 1000003 end
  spent[name] = spent[name] + os.clock() - start
  return x
end

while os.clock() < seconds do
  zone("physics"); burn("physics", 500017); zone()
  zone("ai"); burn("ai", 200003)
  zone("pathfinding"); burn("pathfinding", 300007); zone()
  zone()
end

for name, time in pairs(spent) do
  print(("truth %s %.1f"):format(name, 100 * time / os.clock()))
end
