-- SPDX-License-Identifier: GPL-2.0-only
-- Three pairs of functions that share a chunk name and a first line: from one line, from a
-- template, and stripped. run_left() calls one of each pair, and run_right() the other.
local BODY = "local x = 0 for i = 1, 1e5 do x = (x + i) %% %d end return x"

local function compile(name, format, ...)
  return assert(loadstring(format:format(...), "=" .. name))
end

local TWO = "return function() " .. BODY .. " end, function() " .. BODY .. " end"
local ONE = "local function render() " .. BODY .. " end return render"

local left, right = {}, {}
left[1], right[1] = compile("one line", TWO, 7, 9)()
left[2], right[2] = compile("template", ONE, 7)(), compile("template", ONE, 9)()
left[3], right[3] = loadstring(string.dump(compile("", TWO, 7, 9), true), "=stripped")()

local function run_left(which) left[which]() end
local function run_right(which) right[which]() end

-- Each gets a stretch of its own, so that no choice of sampling times can miss one.
local function spend(seconds, work)
  local stop = os.clock() + seconds
  repeat work() until os.clock() > stop
end

jit.off()
for _ = 1, 3 do
  for which = 1, 3 do
    spend(0.02, function() run_left(which) end)
    spend(0.02, function() run_right(which) end)
  end
end
