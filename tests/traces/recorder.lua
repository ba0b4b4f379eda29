-- SPDX-License-Identifier: GPL-2.0-only
-- Runs a script, and writes down which line the recorder was at for each IR instruction. It needs
-- no special build. It then prints "ready" and waits, so that its traces can be read.
-- Usage: luajit recorder.lua OUTPUT SCRIPT ARGUMENT...
--
-- A line of the output is "TRACE IR FIRST_LINE LINE", and holds up to the trace's next line.
local util = require("jit.util")
local LAST_COMPARISON, LAST_GUARD = 11, 9 -- of the bytecode, and of the IR

local output = assert(io.open(arg[1], "w"))
local script = arg[2]
local finished, notes = {}, {}
local is_comparing, has_pending_guard

local function on_bytecode(trace, func, pc)
  local info = util.funcinfo(func, pc)
  -- The IR of a builtin, also of one that is written in Lua, goes to the line that called it.
  if not info.currentline or info.linedefined < 0 then
    has_pending_guard = is_comparing
    return
  end
  notes[#notes + 1] = { ir = util.traceinfo(trace).nins + 1, first_line = info.linedefined,
                        line = info.currentline, follows_pending_guard = has_pending_guard }
  is_comparing, has_pending_guard = bit.band(util.funcbc(func, pc), 255) <= LAST_COMPARISON, false
end

-- A comparison of cdata gets its guard only once the next bytecode has been announced.
local function move_pending_guards(trace)
  for index, note in ipairs(notes) do
    local _, opcode_and_type = util.traceir(trace, note.follows_pending_guard and note.ir or 0)
    if note.follows_pending_guard and opcode_and_type and opcode_and_type / 256 < LAST_GUARD + 1 then
      local guard = note.ir
      for later = index, #notes do notes[later].ir = math.max(notes[later].ir, guard + 1) end
    end
  end
end

local function on_trace(event, trace)
  if event == "flush" then
    finished = {}
  elseif event == "start" then
    notes, is_comparing, has_pending_guard = {}, false, false
  elseif event == "stop" then
    move_pending_guards(trace)
    finished[trace] = notes
  end
end

jit.attach(on_bytecode, "record")
jit.attach(on_trace, "trace")
arg = { [0] = script, select(3, unpack(arg)) }
-- A trace lives only as long as its function does, so the script returns those.
local chunk = assert(loadfile(script))
local results = chunk() -- luacheck: ignore
jit.off()
for trace, its_notes in pairs(finished) do
  for _, note in ipairs(its_notes) do
    output:write(("%d %d %d %d\n"):format(trace, note.ir, note.first_line, note.line))
  end
end
output:close()
io.write("ready\n")
io.flush()
io.read()
