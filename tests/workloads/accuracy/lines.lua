-- SPDX-License-Identifier: GPL-2.0-only
-- One function with two loops, on lines 8 and 10, and a branch whose side trace inlines a call.
local measure = dofile(arg[0]:gsub("[^/]*$", "truth.lua", 1))
local sin = math.sin

local function loops(first, x)
  if first then
    for i = 1, 7e4 do x = (x + i * 0.5) % 1000003 end
  else
    for i = 1, 3e4 do x = (x + i * 0.5) % 1000003 end
  end
  return x
end

local function usual(x) if x > 2 then error("out of range") end return sin(sin(sin(x + 1) + 1) + 1) end
local function aside(x) if x > 2 then error("out of range") end return sin(sin(sin(x + 2) + 1) + 1) end
local function branch(flag, x)
  for _ = 1, 5e3 do
    if flag then x = usual(x) else x = aside(x) end
  end
end

measure({
  "lines.lua:8", function() loops(true, 0) end,
  "lines.lua:10", function() loops(false, 0) end,
  "branch", function() branch(true, 0) branch(false, 0) end,
})
