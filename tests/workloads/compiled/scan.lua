-- SPDX-License-Identifier: GPL-2.0-only
-- `scan` spends its time in memchr. The last branch before that call is in `limit`, which has
-- returned by then. Usage: luajit scan.lua SECONDS
local ffi = require("ffi")
ffi.cdef("void *memchr(const void *, int, size_t);")
local store = { size = 2 ^ 19, uses = 0 }
local bytes = ffi.new("char[?]", store.size)

local function limit(round)
  store.uses = store.uses + 1
  if round < 0 then return 0 end
  return store.size
end

local function scan(round)
  local size = limit(round)
  return ffi.C.memchr(bytes, 1, size)
end

local function drive()
  for round = 1, 500 do store.found = scan(round) ~= nil end
end

local seconds = tonumber(arg[1])
while os.clock() < seconds do drive() end
