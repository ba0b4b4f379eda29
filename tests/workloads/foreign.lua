-- SPDX-License-Identifier: GPL-2.0-only
-- The time goes to libc's memchr, called through the FFI from compiled code.
-- Right: state N with detail "ffi"; with native frames, memchr under `scan`.
-- Usage: luajit foreign.lua [SECONDS]
local ffi = require("ffi")
ffi.cdef("void *memchr(const void *, int, size_t);")
local seconds, size = tonumber(arg[1]) or 5, 2 ^ 20
local buffer = ffi.new("char[?]", size)

local function scan()
  for _ = 1, 200 do ffi.C.memchr(buffer, 1, size) end
end

while os.clock() < seconds do scan() end
