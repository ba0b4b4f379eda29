-- SPDX-License-Identifier: GPL-2.0-only
-- One step for host.c: three parts in the function and zone "heavy", and one in "light".
local zone = require("jit.zone")

local function heavy(loops)
  local x = 0
  for i = 1, 3 * loops do x = (x + i * 0.5) % 1003 end
  return x
end

local function light(loops)
  local x = 0
  for i = 1, loops do x = (x + i * 0.5) % 1003 end
  return x
end

return function(loops)
  zone("heavy")
  heavy(loops)
  zone()
  zone("light")
  light(loops)
  zone()
end
