-- SPDX-License-Identifier: GPL-2.0-only
-- Code with no debug information, and code from a string with no name.
local measure = dofile(arg[0]:gsub("[^/]*$", "truth.lua", 1))
local stripped = load(string.dump(load([[
function bare() local x = 0 for i = 1, 6e4 do x = (x + i * 0.5) % 1000003 end return x end
return function() bare() end]]), true), "=packed")()
local loaded = load([[
local function quoted() local x = 0 for i = 1, 4e4 do x = (x + i * 0.5) % 1000003 end return x end
return function() quoted() end]])()

measure({ "bare", stripped, "quoted", loaded })
