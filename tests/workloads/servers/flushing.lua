-- SPDX-License-Identifier: GPL-2.0-only
-- Works a little for each line of its input, and prints how many aborts LuaJIT has reported since it
-- was ready. For the line "flush" it first flushes its traces, compiles again, and fails at one loop.
local aborts = 0
jit.attach(function(event) if event == "abort" then aborts = aborts + 1 end end, "trace")

-- Each round has less code than the last, by which an inspection can tell that there was a flush.
local loops = 40
local function compile()
  for _ = 1, loops do load("local sum = 0 for i = 1, 200 do sum = sum + i end")() end
  loops = loops / 2
end

-- vmtop inspects only a VM that it has sampled.
local function work()
  local ends = os.clock() + 0.003
  repeat until os.clock() >= ends
end
jit.off(work)

compile()
aborts = 0
io.stdout:setvbuf("line")
print("ready")
for line in io.lines() do
  if line == "flush" then
    jit.flush()
    compile()
    for i = 1, 2000 do local _ = function() return i end end
  end
  work()
  print(aborts)
end
