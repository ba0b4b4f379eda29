-- SPDX-License-Identifier: GPL-2.0-only
-- A leaf under 100 frames, which are kept whole, and one under 5,000, which cannot be.
local measure = dofile(arg[0]:gsub("[^/]*$", "truth.lua", 1))

local function shallow_leaf() local x = 0 for i = 1, 3e5 do x = (x + i * 0.5) % 1000003 end return x end
local function deep_leaf() local x = 0 for i = 1, 3e5 do x = (x + i * 0.5) % 1000003 end return x end
local function shallow(n) return (n == 1 and shallow_leaf() or shallow(n - 1)) + 1 end
local function deep(n) return (n == 1 and deep_leaf() or deep(n - 1)) + 1 end

measure({ "shallow", function() shallow(100) end, "deep", function() deep(5000) end })
