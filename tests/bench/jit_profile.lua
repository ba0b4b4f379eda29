-- SPDX-License-Identifier: GPL-2.0-only
-- Runs a script under the sampler of luajit -jp=li1, and writes its samples of compiled code as
-- "COUNT FIRST_LINE LINE CHUNK". -jp itself prints no first lines, and shortens the chunks' names.
-- Usage: luajit jit_profile.lua OUTPUT SCRIPT ARGUMENT...
local profile = require("jit.profile")

local output, counts = assert(io.open(arg[1], "w")), {}

local function innermost_source(thread)
  for level = 0, math.huge do
    local frame = debug.getinfo(thread, level, "Sl")
    if not frame then
      return "0 0 =?"
    elseif frame.currentline > 0 then
      return frame.linedefined .. " " .. frame.currentline .. " " .. frame.source:match("[^\n]*")
    end
  end
end

profile.start("li1", function(thread, samples, state)
  if state == "N" then
    local place = innermost_source(thread)
    counts[place] = (counts[place] or 0) + samples
  end
end)
arg = { [0] = arg[2], unpack(arg, 3) }
dofile(arg[0])
profile.stop()

for place, count in pairs(counts) do
  output:write(count, " ", place, "\n")
end
output:close()
