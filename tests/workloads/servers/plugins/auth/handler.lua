-- SPDX-License-Identifier: GPL-2.0-only
local handler = {}

function handler.access(rounds)
  local x = 0
  for i = 1, rounds do x = (x + i * 0.5) % 1000003 end
  return x
end

return handler
