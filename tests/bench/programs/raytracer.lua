-- SPDX-License-Identifier: GPL-2.0-only
-- A ray tracer, with vectors and shapes as objects.
local common = require("common")

local Vector = {}
Vector.__index = Vector

local function vector(x, y, z)
  return setmetatable({ x = x, y = y, z = z }, Vector)
end

function Vector.__add(a, b)
  return vector(a.x + b.x, a.y + b.y, a.z + b.z)
end

function Vector.__sub(a, b)
  return vector(a.x - b.x, a.y - b.y, a.z - b.z)
end

function Vector:scaled(factor)
  return vector(self.x * factor, self.y * factor, self.z * factor)
end

function Vector:dot(other)
  return self.x * other.x + self.y * other.y + self.z * other.z
end

function Vector:normalised()
  return self:scaled(1 / math.sqrt(self:dot(self)))
end

local Sphere, Floor = {}, {}
Sphere.__index, Floor.__index = Sphere, Floor

function Sphere:distance(origin, direction)
  local offset = self.centre - origin
  local along = offset:dot(direction)
  local square = self.radius ^ 2 - offset:dot(offset) + along * along
  if along < 0 or square < 0 then
    return math.huge
  end
  return along - math.sqrt(square)
end

function Sphere:surface(point)
  return (point - self.centre):normalised(), self.shade
end

function Floor:distance(origin, direction)
  return direction.y < 0 and (self.height - origin.y) / direction.y or math.huge
end

function Floor:surface(point)
  local is_dark = (math.floor(point.x) + math.floor(point.z)) % 2 == 0
  return self.up, is_dark and 0.2 or 0.9
end

local sun = vector(1, 2, -1):normalised()
local shapes = { setmetatable({ height = -1, up = vector(0, 1, 0) }, Floor) }
for i = 1, 8 do
  local centre = vector(i - 4.5, math.random() - 0.5, 4 + 3 * math.random())
  shapes[i + 1] = setmetatable({ centre = centre, radius = 0.6, shade = i / 8 }, Sphere)
end

local function nearest(origin, direction)
  local best, found = math.huge, nil
  for _, shape in ipairs(shapes) do
    local distance = shape:distance(origin, direction)
    if distance > 1e-6 and distance < best then
      best, found = distance, shape
    end
  end
  return found, best
end

local function trace(origin, direction, bounces)
  local shape, distance = nearest(origin, direction)
  if not shape then
    return 0.5 + 0.3 * direction.y
  end
  local point = origin + direction:scaled(distance)
  local normal, shade = shape:surface(point)
  local mirrored = direction - normal:scaled(2 * normal:dot(direction))
  local light = 0.1
  if not nearest(point, sun) then
    light = light + shade * math.max(0, normal:dot(sun)) + math.max(0, mirrored:dot(sun)) ^ 20
  end
  if bounces > 0 then
    light = light + 0.3 * trace(point, mirrored, bounces - 1)
  end
  return light
end

local SIZE, eye, image = 64, vector(0, 0, 0), {}
common.keep_running(function()
  for row = 0, SIZE - 1 do
    for column = 1, SIZE do
      local direction = vector(column / SIZE - 0.5, 0.5 - row / SIZE, 0.8):normalised()
      image[row * SIZE + column] = math.min(255, math.floor(255 * trace(eye, direction, 2)))
    end
  end
end)
