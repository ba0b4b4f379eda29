-- SPDX-License-Identifier: GPL-2.0-only
-- One leaf behind each way in which a call can be made.
local measure = dofile(arg[0]:gsub("[^/]*$", "truth.lua", 1))
local ffi = require("ffi")
ffi.cdef("void qsort(void *, size_t, size_t, int (*)(const void *, const void *));")

local function protected() local x = 0 for i = 1, 1e5 do x = x + i % 3 end return x end
local function handled() local x = 0 for i = 1, 1e5 do x = x + i % 5 end return x end
local function indexed() local x = 0 for i = 1, 1e5 do x = x + i % 7 end return x end
local function added() local x = 0 for i = 1, 1e5 do x = x + i % 9 end return x end
local function spread() local x = 0 for i = 1, 1e5 do x = x + i % 11 end return x end
local function handed() local x = 0 for i = 1, 1e5 do x = x + i % 13 end return x end
local function sorted() local x = 0 for i = 1, 1e5 do x = x + i % 15 end return x end
local function compared() local x = 0 for i = 1, 1e5 do x = x + i % 17 end return x end
local function resumed() local x = 0 for i = 1, 1e5 do x = x + i % 19 end return x end

local object = setmetatable({}, {
  __index = function() return indexed() + 1 end,
  __add = function() return added() + 1 end,
})
local function variadic(...) return spread(...) + select("#", ...) end
local function hand_over() return handed() end
local function by_order() return sorted() < 0 end
local pair = ffi.new("int[2]")
local compare = ffi.cast("int (*)(const void *, const void *)", function() compared() return 0 end)
local function sort_in_c() ffi.C.qsort(pair, 2, 4, compare) end
jit.off(sort_in_c)
local inner = coroutine.create(function() while true do resumed() coroutine.yield() end end)
local outer = coroutine.wrap(function() while true do coroutine.resume(inner) coroutine.yield() end end)

measure({
  "protected", function() pcall(function() protected() end) end,
  "handled", function() xpcall(function() handled() end, print) end,
  "indexed", function() return object.missing end,
  "added", function() return object + 1 end,
  "spread", function() variadic(1, 2, 3) end,
  "handed", function() hand_over() end,
  "sorted", function() table.sort({ 1, 2 }, by_order) end,
  "compared", function() sort_in_c() end,
  "resumed", function() outer() end,
})
