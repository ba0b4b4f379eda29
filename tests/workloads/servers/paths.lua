-- SPDX-License-Identifier: GPL-2.0-only
-- For wrk: asks for a short path and a long one in turn, so that each takes the other's buffer.
local count = 0

function request()
  count = count + 1
  return wrk.format("GET", count % 2 == 0 and "/short" or "/a-much-longer-path")
end
