-- SPDX-License-Identifier: GPL-2.0-only
-- For wrk: asks for the gateway's routes in turn, each time with another query.
local count = 0

function request()
  count = count + 1
  return wrk.format("GET", (count % 2 == 0 and "/orders" or "/health") .. "?token=secret" .. count)
end
