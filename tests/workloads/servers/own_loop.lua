-- SPDX-License-Identifier: GPL-2.0-only
-- A healthy program that never returns to a host. Usage: luajit own_loop.lua WORK_MS SLEEP_MS
local ffi = require("ffi")
ffi.cdef("int usleep(unsigned int);")
local work, sleep = arg[1] / 1000, arg[2] * 1000

while true do
  local ends = os.clock() + work
  repeat until os.clock() >= ends
  if sleep > 0 then ffi.C.usleep(sleep) end
end
