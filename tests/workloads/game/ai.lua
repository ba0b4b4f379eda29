-- SPDX-License-Identifier: GPL-2.0-only
-- Branchy code that makes garbage.
local zone = require("jit.zone")
local ai = {}

local function cell_of(unit, size)
  return math.floor(unit.y) % size * size + math.floor(unit.x) % size
end

local function neighbours(cell, size)
  local cells = size * size
  return { (cell + 1) % cells, (cell - 1) % cells, (cell + size) % cells, (cell - size) % cells }
end

local function find_path(from, to, size)
  local queue, came_from, head = { from }, { [from] = from }, 1
  while queue[head] and not came_from[to] do
    for _, cell in ipairs(neighbours(queue[head], size)) do
      if not came_from[cell] then
        came_from[cell] = queue[head]
        queue[#queue + 1] = cell
      end
    end
    head = head + 1
  end
  return came_from
end

local function by_threat(a, b)
  return a.threat > b.threat
end

local function choose_target(hunter, units)
  local ranked = {}
  for i, unit in ipairs(units) do
    unit.threat = unit.health / (1 + math.abs(unit.x - hunter.x) + math.abs(unit.y - hunter.y))
    ranked[i] = unit
  end
  table.sort(ranked, by_threat)
  return ranked[math.random(#ranked)]
end

function ai.think(world, routes)
  zone("ai")
  for _ = 1, routes do
    local hunter = world.units[math.random(#world.units)]
    local target = choose_target(hunter, world.units)
    zone("pathfinding")
    hunter.route = find_path(cell_of(hunter, world.size), cell_of(target, world.size), world.size)
    zone()
  end
  zone()
end

return ai
