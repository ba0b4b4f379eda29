-- SPDX-License-Identifier: GPL-2.0-only
-- Event handlers, which are interpreted because they make closures, and reloading, which throws
-- all compiled code away.
local zone = require("jit.zone")
local mods = {}

local function with_bonus(unit, bonus)
  return function(damage) return math.max(0, damage - bonus * unit.id % 7) end
end

local function on_damage(unit)
  local damage = 20
  for layer = 1, 12 do damage = with_bonus(unit, layer)(damage) end
  unit.health = (unit.health - damage) % 100 + 1
end

function mods.dispatch(world, events)
  zone("events")
  for _ = 1, events do
    for _, unit in ipairs(world.units) do on_damage(unit) end
  end
  zone()
end

local balance_rules = "local weights, score = ..., 0 for level = 1, 80 do "
  .. ("score = score * 0.99 + weights[level % 4 + 1] "):rep(250) .. "end return score"

function mods.reload()
  zone("reload")
  jit.flush()
  for _ = 1, 3 do
    mods.balance = assert(load(balance_rules, "@balance.lua"))({ 1, 2, 3, 5 })
  end
  zone()
end

return mods
