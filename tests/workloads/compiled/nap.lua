-- SPDX-License-Identifier: GPL-2.0-only
-- Blocks for good inside a trace, in `nap`. The last branch before that is in `count`. The first
-- naps take no time, so that the loop is compiled before the last one.
local ffi = require("ffi")
ffi.cdef("int poll(void *, unsigned long, int);")
local totals, timeouts = { calls = 0 }, {}
for i = 1, 500 do timeouts[i] = 0 end
timeouts[#timeouts] = -1

local function count(i)
  if i < 0 then totals.negative = true end
  totals.calls = totals.calls + 1
end

local function nap(timeout)
  ffi.C.poll(nil, 0, timeout)
end

for i = 1, #timeouts do
  local timeout = timeouts[i]
  count(i)
  nap(timeout)
end
