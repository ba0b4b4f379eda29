-- SPDX-License-Identifier: GPL-2.0-only
-- What each VM of host.c runs: a call spends some time in Lua and some in C, each in its zone.
local zone = require("jit.zone")

local function in_lua(rounds)
  local x = 0
  for i = 1, rounds do x = (x + i * 0.5) % 1003 end
  return x
end

local function in_c(rounds)
  burn(rounds)
end

return function(rounds)
  zone("lua")
  in_lua(rounds)
  zone()
  pause()
  zone("c")
  in_c(rounds)
  zone()
end
