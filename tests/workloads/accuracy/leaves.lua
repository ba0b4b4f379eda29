-- SPDX-License-Identifier: GPL-2.0-only
-- Each kind of work that the VM does for a function, most of it outside the bytecode loop.
local measure = dofile(arg[0]:gsub("[^/]*$", "truth.lua", 1))
local ffi = require("ffi")
ffi.cdef("void *memchr(const void *, int, size_t); long read(int, void *, size_t); int open(const char *, int);")
local buffer, zero = ffi.new("char[?]", 65536), ffi.C.open("/dev/zero", 0)
local ring, text, sin, exp = {}, ("vm"):rep(200), math.sin, math.exp

local function arithmetic() local x = 0 for i = 1, 5e4 do x = (x + i * 0.5) % 1000003 end return x end
local function maths() local x = 1 for _ = 1, 1e4 do x = sin(x) + exp(x * 0.1) + x ^ 0.3 end return x end
local function allocation() for i = 1, 1e4 do ring[i % 64 + 1] = { i, #ring } end end
local function strings() for i = 1, 1e3 do ring[1] = text:upper():sub(i % 9) .. tostring(i) end end
local function foreign() for _ = 1, 500 do ffi.C.memchr(buffer, 1, 65536) end end
local function system() for _ = 1, 200 do ffi.C.read(zero, buffer, 65536) end end
local function recursion(n) return n < 2 and n or recursion(n - 1) + recursion(n - 2) end

measure({
  "arithmetic", function() arithmetic() end,
  "maths", function() maths() end,
  "allocation", function() allocation() end,
  "strings", function() strings() end,
  "foreign", function() foreign() end,
  "system", function() system() end,
  "recursion", function() recursion(20) end,
})
