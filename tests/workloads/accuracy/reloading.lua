-- SPDX-License-Identifier: GPL-2.0-only
-- Two chunks of one shape are loaded, run and dropped in turn, so that each takes the other's
-- addresses and trace numbers.
local measure = dofile(arg[0]:gsub("[^/]*$", "truth.lua", 1))
local source = [[
local count = ...
local function NAME() local x = 0 for i = 1, count do x = (x + i * 0.5) % 1000003 end return x end
NAME()]]

local function reload(name, count)
  assert(load(source:gsub("NAME", name), "@" .. name .. ".lua"))(count)
  jit.flush()
  collectgarbage()
end

local function run_first() reload("first", 7e5) end
local function run_other() reload("other", 3e5) end

measure({ "run_first", function() run_first() end, "run_other", function() run_other() end })
