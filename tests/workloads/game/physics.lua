-- SPDX-License-Identifier: GPL-2.0-only
-- Number crunching, which the JIT compiles.
local zone = require("jit.zone")
local physics = {}

local function integrate(world, dt)
  for _, unit in ipairs(world.units) do
    unit.x = (unit.x + unit.vx * dt) % world.size
    unit.y = (unit.y + unit.vy * dt) % world.size
  end
end

local function overlap(a, b)
  local dx, dy = a.x - b.x, a.y - b.y
  return math.max(0, 1 - math.sqrt(dx * dx + dy * dy)), dx, dy
end

local function resolve_collisions(units)
  for i, unit in ipairs(units) do
    local push_x, push_y = 0, 0
    for j = 1, i - 1 do
      local depth, dx, dy = overlap(unit, units[j])
      push_x, push_y = push_x + depth * dx, push_y + depth * dy
    end
    unit.vx, unit.vy = unit.vx * 0.999 + push_x, unit.vy * 0.999 + push_y
  end
end

function physics.step(world, substeps)
  zone("physics")
  for _ = 1, substeps do
    integrate(world, 0.05 / substeps)
    zone("collisions")
    resolve_collisions(world.units)
    zone()
  end
  zone()
end

return physics
