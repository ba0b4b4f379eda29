-- SPDX-License-Identifier: GPL-2.0-only
-- The time goes to the pattern search inside string.gsub, not to its callback.
-- Right: state C, leaf gsub, called from `scrub`. Usage: luajit callback.lua [SECONDS]
local seconds = tonumber(arg[1]) or 5
local text = (("x"):rep(400) .. " xy "):rep(3)

local function keep(match) return match end
local function scrub() local result = text:gsub("x+y", keep); return result end

while os.clock() < seconds do scrub() end
