-- SPDX-License-Identifier: GPL-2.0-only
-- A small game server, for `make run`. Its load shifts every few seconds: a battle, a storm of
-- chat, a reload of its mods, a save. Usage: luajit main.lua [SECONDS]
package.path = arg[0]:gsub("main%.lua$", "?.lua;") .. package.path

local zone = require("jit.zone")
local ai, chat, mods = require("ai"), require("chat"), require("mods")
local physics, save = require("physics"), require("save")

local seconds = tonumber(arg[1]) or math.huge
local phases = {
  { substeps = 12, routes = 3, messages = 4, events = 1 },
  { substeps = 3, routes = 1, messages = 90, events = 1 },
  { substeps = 3, routes = 1, messages = 4, events = 8, reload = true },
  { substeps = 3, routes = 1, messages = 4, events = 1, save = true },
}
-- A short run still sees every phase.
local phase_seconds = math.min(4, seconds / #phases)

local function new_world(population)
  local world = { units = {}, size = 48 }
  for id = 1, population do
    world.units[id] = {
      id = id, name = "unit" .. id, health = 100, threat = 0,
      x = math.random() * world.size, y = math.random() * world.size,
      vx = math.random() - 0.5, vy = math.random() - 0.5,
    }
  end
  return world
end

local function tick(world, phase)
  zone("simulation")
  physics.step(world, phase.substeps)
  ai.think(world, phase.routes)
  zone()

  zone("network")
  chat.relay(world, phase.messages)
  zone()

  zone("mods")
  if phase.reload then mods.reload() end
  mods.dispatch(world, phase.events)
  zone()

  if phase.save then
    zone("autosave")
    save.checkpoint(world)
    zone()
  end
end

math.randomseed(1)
local world = new_world(300)
while os.clock() < seconds do
  tick(world, phases[math.floor(os.clock() / phase_seconds) % #phases + 1])
end
