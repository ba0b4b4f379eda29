-- SPDX-License-Identifier: GPL-2.0-only
-- Each function allocates in one way, in a zone of its name. Usage: luajit places.lua ROUNDS
local zone = require("jit.zone")
local rounds = tonumber(arg[1])
local kept
jit.off()
jit.flush()

local function constructor()
  for i = 1, rounds do
    kept = { i }
  end
end

local function concatenation()
  for i = 1, rounds do
    kept = "text" .. i
  end
end

local function closure()
  for i = 1, rounds do
    kept = function() return i end
  end
end

local function growth()
  local list = {}
  for i = 1, rounds do
    list[i] = i
  end
end

local function fast_function()
  for i = 1, rounds do
    kept = tostring(i + 0.5)
  end
end

local function c_function()
  for i = 1, rounds do
    kept = string.format("%x!", i)
  end
end

-- One line makes the same object for both, so only sampling can tell their shares: 3 to 1.
local function shared() kept = {} end
local function often() for _ = 1, 3 do shared() end end
local function seldom() shared() end
local function rhythm()
  for _ = 1, rounds * 10 do often() seldom() end
end

zone("constructor") constructor() zone()
zone("concatenation") concatenation() zone()
zone("closure") closure() zone()
zone("growth") growth() zone()
zone("fast_function") fast_function() zone()
zone("c_function") c_function() zone()
zone("rhythm") rhythm() zone()

jit.on()
local function inlined(i)
  if i > 0 then
    kept = { i, i }
  end
end
local function compiled()
  for i = 1, rounds * 10 do inlined(i) end
end
zone("compiled") compiled() zone()
