-- SPDX-License-Identifier: GPL-2.0-only
-- Runs each line of its input, and answers with one line. It compiles only what it is told to.
local ffi, util = require("ffi"), require("jit.util")
ffi.cdef("int getpid(void); int fork(void); int execl(const char *, const char *, ...);")
ffi.cdef("int prctl(int, long);")
C = ffi.C
jit.off(true, true)

-- No trace starts at the entry of a function that takes `...`, so this always makes just one.
local SOURCE = [[
local function %s(...) return (...) / 1.5 end
local function loop(...) local x = ... for _ = 1, 200 do x = %s(x) + 1 end return x end
return loop]]

-- Compiles a loop of the file PATH.lua that inlines a function NAME. The file need not exist.
function compile(path, name)
  local loop = assert(loadstring(SOURCE:format(name, name), "@" .. path .. ".lua"))()
  loop(1.5)
  _G[#_G + 1] = loop
end

-- Drops all code. On OpenResty's fork, the next trace is then put where the first was.
function flush()
  jit.flush()
  for i = #_G, 1, -1 do _G[i] = nil end
  collectgarbage()
  if jit.prngstate then jit.prngstate(7) end
end

-- "START SIZE" in decimal for each trace, as LuaJIT has it.
function traces()
  local words = {}
  for number = 1, math.huge do
    local code, address = util.tracemc(number)
    if not code then return table.concat(words, " ") end
    words[#words + 1] = ("%.0f %d"):format(address, #code)
  end
end

flush()
io.stdout:setvbuf("no")
io.write("ready\n")
for line in io.lines() do io.write(tostring((assert(loadstring(line))())) .. "\n") end
