-- SPDX-License-Identifier: GPL-2.0-only
-- Coroutines that do next to nothing between switches, and closures that die young.
local measure = dofile(arg[0]:gsub("[^/]*$", "truth.lua", 1))

local function step(x) return x + 1 end
local ticks = coroutine.wrap(function() local x = 0 while true do x = step(x) coroutine.yield(x) end end)
local function switching() for _ = 1, 1e4 do ticks() end end

local function closures()
  for i = 1, 5e3 do
    local function inner() local x = 0 for j = 1, 8 do x = x + j % 3 end return x + i end
    local function outer() return inner() + i end
    outer()
  end
end

measure({ "switching", function() switching() end, "closures", function() closures() end })
