-- SPDX-License-Identifier: GPL-2.0-only
-- Dijkstra's algorithm over lua-binaryheap.
local common, binaryheap = require("common"), require("binaryheap")

local TOWNS = 3000
local roads = {}
for town = 1, TOWNS do
  roads[town] = {}
  for i = 1, 5 do
    roads[town][i] = { to = math.random(TOWNS), length = math.random(100) }
  end
end

common.keep_running(function()
  local start, queue = math.random(TOWNS), binaryheap.minUnique()
  local distances = { [start] = 0 }
  queue:insert(0, start)
  while queue:size() > 0 do
    local town, distance = queue:pop()
    for _, road in ipairs(roads[town]) do
      local known, found = distances[road.to], distance + road.length
      if not known then
        distances[road.to] = found
        queue:insert(found, road.to)
      elseif found < known then
        distances[road.to] = found
        queue:update(road.to, found)
      end
    end
  end
end)
