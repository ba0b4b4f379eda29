-- SPDX-License-Identifier: GPL-2.0-only
-- Calls that last nanoseconds, so that many samples fall halfway through one. No function is
-- called from both sides: a stack that mixes them never happened.
local measure = dofile(arg[0]:gsub("[^/]*$", "truth.lua", 1))
local floor, abs = math.floor, math.abs

local function left_leaf(x) return floor(x) + 1 end
local function left_variadic(...) return left_leaf(...) + 1 end
local function left_guarded(x) return left_variadic(x, x) + 1 end
local function left() local x = 0 for _ = 1, 1e5 do x = select(2, pcall(left_guarded, x)) end end

local function right_leaf(x) return abs(x) + 1 end
local right_object = setmetatable({}, { __index = function(_, x) return right_leaf(x) + 1 end })
local function right_middle(x) return right_object[x] + 1 end
local function right() local x = 0 for _ = 1, 1e5 do x = right_middle(x) end end

measure({ "left", function() left() end, "right", function() right() end })
