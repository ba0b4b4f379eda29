-- SPDX-License-Identifier: GPL-2.0-only
-- One of many workers: holds a few megabytes, and does about 1 ms of work in every 150.
local ffi = require("ffi")
ffi.cdef("int usleep(unsigned); int getpid(void);")

local sessions = {}
for i = 1, 2e4 do sessions[i] = { id = i, user = "user" .. i } end

local function handle()
  local parts = {}
  for i = 1, 5e3 do parts[i % 50 + 1] = sessions[math.random(#sessions)].user .. i end
  return table.concat(parts)
end

math.randomseed(ffi.C.getpid())
io.stdout:write("ready\n")
io.stdout:flush()
while true do
  ffi.C.usleep(math.random(3e5))
  handle()
end
