-- SPDX-License-Identifier: GPL-2.0-only
-- Brief fibers take turns in the same few structures, and each is named after its function.
-- Usage: tarantool turns.lua MICROSECONDS, which is how long each one works.
local clock, fiber = require("clock"), require("fiber")
local seconds = tonumber(arg[1]) / 1e6
jit.off()

local function work()
  local deadline = clock.monotonic() + seconds
  while clock.monotonic() < deadline do end
end

local function red() work() end
local function green() work() end
local function request() work() end

local function start(name, task)
  fiber.new(function() task() end):name(name)
end

fiber.name("starter")
io.stdout:write("ready\n")
io.stdout:flush()
for number = 1, math.huge do
  start("red", red)
  fiber.yield()
  start("green, with a name that is too long to be kept in its fiber", green)
  fiber.yield()
  start("request-" .. number, request)
  fiber.yield()
end
