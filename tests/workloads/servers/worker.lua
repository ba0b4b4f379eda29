-- SPDX-License-Identifier: GPL-2.0-only
-- One of many workers. It holds a few megabytes and, once its input ends, uses 0.2% of a CPU.
local ffi = require("ffi")
ffi.cdef("int usleep(unsigned); int getpid(void);")

local CPU_SHARE, BURST_SECONDS = 0.002, 0.001
local sessions = {}
for i = 1, 2e4 do sessions[i] = { id = i, user = "user" .. i } end

local function handle()
  local parts = {}
  for i = 1, 50 do parts[i] = sessions[math.random(#sessions)].user .. i end
  return table.concat(parts)
end

math.randomseed(ffi.C.getpid())
io.stdout:write("ready\n")
io.stdout:flush()
io.read()

-- It rests in proportion to the time that it has used, so a slow machine gets no more load.
local used = BURST_SECONDS
while true do
  ffi.C.usleep(2 * math.random() * 1e6 * used / CPU_SHARE)
  local start = os.clock()
  repeat
    handle()
    used = os.clock() - start
  until used >= BURST_SECONDS
end
