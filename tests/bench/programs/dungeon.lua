-- SPDX-License-Identifier: GPL-2.0-only
-- A turn-based game: caves from a cellular automaton, sight lines, and entities with components.
local common = require("common")

local WIDTH, HEIGHT = 60, 40
local steps = { { 1, 0 }, { -1, 0 }, { 0, 1 }, { 0, -1 } }

local Map = {}
Map.__index = Map

function Map.new(is_wall)
  local rows = {}
  for y = 1, HEIGHT do
    rows[y] = {}
    for x = 1, WIDTH do
      rows[y][x] = is_wall(x, y)
    end
  end
  return setmetatable({ rows = rows }, Map)
end

function Map:is_wall(x, y)
  local row = self.rows[y]
  return not row or row[x] ~= false
end

function Map:smoothed()
  return Map.new(function(x, y)
    local walls = 0
    for dy = -1, 1 do
      for dx = -1, 1 do
        walls = walls + (self:is_wall(x + dx, y + dy) and 1 or 0)
      end
    end
    return walls >= 5
  end)
end

function Map:can_see(from, to)
  local length = math.max(math.abs(to.x - from.x), math.abs(to.y - from.y))
  for i = 1, length - 1 do
    local x = math.floor(from.x + (to.x - from.x) * i / length + 0.5)
    local y = math.floor(from.y + (to.y - from.y) * i / length + 0.5)
    if self:is_wall(x, y) then
      return false
    end
  end
  return true
end

local function sign(x)
  return x > 0 and 1 or x < 0 and -1 or 0
end

local function clamp(x, low, high)
  return math.min(high, math.max(low, x))
end

local behaviours = {}

function behaviours.wander(entity, world)
  local step = steps[math.random(#steps)]
  return world.map:can_see(entity.place, world.hero) and "chase" or "wander", step[1], step[2]
end

function behaviours.chase(entity, world)
  local dx, dy = world.hero.x - entity.place.x, world.hero.y - entity.place.y
  if dx * dx + dy * dy <= 2 then
    entity.body.health = entity.body.health - math.random(8)
    table.insert(world.log, entity.name .. " is hit")
  end
  return entity.body.health < 10 and "rest" or "chase", sign(dx), sign(dy)
end

function behaviours.rest(entity)
  entity.body.health = clamp(entity.body.health + 2, 0, 30)
  return entity.body.health == 30 and "wander" or "rest", 0, 0
end

local function take_turn(world)
  for _, entity in pairs(world.entities) do
    local state, dx, dy = behaviours[entity.state](entity, world)
    local place = entity.place
    entity.state = state
    if not world.map:is_wall(place.x + dx, place.y + dy) then
      place.x, place.y = place.x + dx, place.y + dy
    end
  end
end

common.keep_running(function()
  local map = Map.new(function() return math.random() < 0.4 end):smoothed():smoothed()
  local world = { map = map, hero = { x = WIDTH / 2, y = HEIGHT / 2 }, entities = {}, log = {} }
  for id = 1, 100 do
    local name = "goblin " .. id
    world.entities[name] = { name = name, state = "wander", body = { health = 30 },
                             place = { x = math.random(WIDTH), y = math.random(HEIGHT) } }
  end
  for _ = 1, 60 do
    take_turn(world)
  end
end)
