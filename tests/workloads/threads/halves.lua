-- SPDX-License-Identifier: GPL-2.0-only
-- For threaded.c: a call does the same work in `early` and then in `late`.
-- The argument is the number of steps in each.
local steps = tonumber((...))

local function early()
  local x = 0
  for i = 1, steps do x = (x + i * 0.5) % 1003 end
  return x
end

local function late()
  local x = 0
  for i = 1, steps do x = (x + i * 0.5) % 1003 end
  return x
end

-- This function stays interpreted, so that nothing is left to compile after its first call.
local function both()
  early()
  late()
end
jit.off(both)
return both
