-- SPDX-License-Identifier: GPL-2.0-only
-- Two of Tarantool's fibers take turns at the same work in C, one with a large frame, while others
-- wait. Usage: tarantool switch.lua MODULE, which is switch.c
local fiber = require("fiber")
local yield_and_burn = package.loadlib(arg[1], "luaopen_switch")()

local function small()
  while true do yield_and_burn(4096, math.random(5e5, 1e6)) end
end

local function large()
  while true do yield_and_burn(100000, math.random(5e5, 1e6)) end
end

for _ = 1, 10 do fiber.create(fiber.sleep, 1e6) end
fiber.create(function() small() end)
fiber.create(function() large() end)
for _ = 1, 10 do fiber.create(fiber.sleep, 1e6) end
io.stdout:write("ready\n")
io.stdout:flush()
