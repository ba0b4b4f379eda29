-- SPDX-License-Identifier: GPL-2.0-only
-- C code takes over Tarantool's thread for good, after another fiber has been the last to run Lua.
-- Usage: tarantool fibers.lua MODULE.so [FRAME_SIZE]. With no size, Lua has not called that code.
local ffi, fiber = require("ffi"), require("fiber")
ffi.cdef("void work_after_sleep(int size); void start_background_work(void);")
local module = ffi.load(arg[1])

local function caller()
  module.work_after_sleep(tonumber(arg[2]))
end

local function bystander()
  fiber.sleep(1e6)
end

if arg[2] then
  fiber.create(function() caller() end)
else
  module.start_background_work()
end
fiber.create(function() bystander() end)
io.stdout:write("ready\n")
io.stdout:flush()
fiber.sleep(1e6)
