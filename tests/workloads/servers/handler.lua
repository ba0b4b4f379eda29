-- SPDX-License-Identifier: GPL-2.0-only
-- A plugin of gateway.lua, which looks for copies of it as plugins/NAME/handler.lua.
local handler = {}

function handler.access(rounds)
  local x = 0
  for i = 1, rounds do x = (x + i * 0.5) % 1000003 end
  return x
end

return handler
