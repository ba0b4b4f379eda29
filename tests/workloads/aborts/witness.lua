-- SPDX-License-Identifier: GPL-2.0-only
-- Notes every abort and flush as jit.attach() gives it, and prints them for test_aborts.py.
local util = require("jit.util")
local witness = {}
local lines, starts = {}, {}

-- Some builds give a builtin as the place. They run this handler on the stack that has its caller.
local function place(func, pc)
  local info = util.funcinfo(func, pc)
  local level = 3
  while not info.source or info.what == "C" do
    info, level = debug.getinfo(level, "Sl"), level + 1
  end
  -- An abort can lie just past a function's last instruction.
  local line = info.currentline or info.lastlinedefined
  return (info.source:match("^@.-([^/]*)$") or "string") .. " " .. line
end

local function on_trace(what, trace, func, pc, reason, detail)
  if what == "start" then
    -- Here the last two are the parent and its exit, which is -1 after a stitch.
    starts[trace] = (not reason and "root" or detail == -1 and "stitch" or "side") .. " "
      .. place(func, pc)
  elseif what == "abort" then
    lines[#lines + 1] = ("abort %d %s %s"):format(type(reason) == "number" and reason or 0,
      place(func, pc), starts[trace])
  elseif what == "flush" then
    lines[#lines + 1] = "flush"
  end
end

function witness.testify(write)
  jit.off()
  write(table.concat(lines, "\n") .. "\ndone\n")
end

jit.off(true, true)
jit.attach(on_trace, "trace")
return witness
