-- SPDX-License-Identifier: GPL-2.0-only
-- Waits in three ways and works in one, and prints each one's true share of the wall time.
-- Usage: luajit waits.lua [ROUNDS]
local ffi = require("ffi")
ffi.cdef([[
  int usleep(unsigned);
  int clock_gettime(int, long *);
]])

local time = ffi.new("long[2]")
local function now()
  ffi.C.clock_gettime(1, time)
  return tonumber(time[0]) + tonumber(time[1]) / 1e9
end

local function read_pipe()
  local pipe = io.popen("sleep 0.2")
  pipe:read("*a")
  pipe:close()
end

local function run_shell()
  os.execute("sleep 0.15")
end

-- Often enough to be compiled.
local function call_foreign()
  for _ = 1, 100 do ffi.C.usleep(1000) end
end

local function compute()
  local x = 0
  for i = 1, 5e6 do x = (x + i * 0.5) % 1000003 end
  return x
end

local spent, total = { 0, 0, 0, 0 }, 0
local function lap(index, start)
  local length = now() - start
  spent[index], total = spent[index] + length, total + length
  return start + length
end

for _ = 1, tonumber(arg[1]) or 4 do
  local start = now()
  read_pipe()
  start = lap(1, start)
  run_shell()
  start = lap(2, start)
  call_foreign()
  start = lap(3, start)
  compute()
  lap(4, start)
end

for index, name in ipairs({ "read_pipe", "run_shell", "call_foreign", "compute" }) do
  print(("truth %s %.1f"):format(name, 100 * spent[index] / total))
end
