-- SPDX-License-Identifier: GPL-2.0-only
-- Loads, runs and unloads two libraries in turn, which the loader puts at the same address.
-- Usage: luajit reload.lua FIRST.so SECOND.so
local ffi = require("ffi")
ffi.cdef("void foreign_spin(void);")
jit.off()

local function use(path)
  local library, stop = ffi.load(path), os.clock() + 0.15
  print(ffi.cast("void *", library.foreign_spin))
  while os.clock() < stop do library.foreign_spin() end
end

local function first() use(arg[1]) end
local function second() use(arg[2]) end

for _ = 1, 2 do
  first()
  collectgarbage()
  second()
  collectgarbage()
end
