-- SPDX-License-Identifier: GPL-2.0-only
-- A large heap, which keeps the collector busy.
local zone = require("jit.zone")
local save = { history = {}, count = 0 }

local function snapshot(units)
  local copies = {}
  for i, unit in ipairs(units) do
    copies[i] = { unit.name, unit.health, position = { unit.x, unit.y } }
  end
  return copies
end

local function serialize(copies)
  local lines = {}
  for i, copy in ipairs(copies) do
    lines[i] = string.format("%s %d %.3f %.3f", copy[1], copy[2], unpack(copy.position))
  end
  return table.concat(lines, "\n")
end

function save.checkpoint(world)
  local copies = snapshot(world.units)
  save.count = save.count + 1
  save.history[save.count % 100 + 1] = copies
  save.latest = serialize(copies)
  zone("collect")
  collectgarbage()
  zone()
end

return save
