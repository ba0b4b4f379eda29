-- SPDX-License-Identifier: GPL-2.0-only
-- The time goes to `produce`, inside a coroutine that `consume` resumes.
-- Right: both are in one stack. Usage: luajit coroutines.lua [SECONDS]
local seconds = tonumber(arg[1]) or 5

local function produce()
  local x = 0
  for i = 1, 1e5 do x = (x + i * 0.5) % 1000003 end
  return x
end

local next_value = coroutine.wrap(function()
  while true do coroutine.yield(produce()) end
end)

local function consume() return next_value() + 1 end

while os.clock() < seconds do consume() end
