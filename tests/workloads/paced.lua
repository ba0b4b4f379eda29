-- SPDX-License-Identifier: GPL-2.0-only
-- Does the same 40 ms of work for each line "run" on its input, and prints the CPU time that took.
-- Any other line is Lua to execute. Usage: luajit paced.lua PROGRAM
local programs = {}

function programs.numeric()
  local sum = 0
  for y = -1, 1, 0.02 do
    for x = -2, 1, 0.02 do
      local r, i, n = 0, 0, 0
      while n < 100 and r * r + i * i < 4 do r, i, n = r * r - i * i + x, 2 * r * i + y, n + 1 end
      sum = sum + n
    end
  end
  return sum
end

local function tree(depth) return depth == 0 and {} or { tree(depth - 1), tree(depth - 1) } end
local function size(node) return node[1] and 1 + size(node[1]) + size(node[2]) or 1 end
function programs.trees() return size(tree(13)) end

local text = ("the quick brown fox jumps over the lazy dog "):rep(500)
function programs.strings()
  local words = {}
  for word in text:gmatch("%a+") do words[#words + 1] = word:upper() .. #words end
  return table.concat(words, ","):gsub("O", "0")
end

function programs.coroutines()
  local numbers = coroutine.wrap(function() for i = 1, 2e4 do coroutine.yield(i) end end)
  for _ = 1, 2e4 do numbers() end
end

-- With the main chunk, run and itself, that makes 20 frames, each of a function of its own.
local function leaf() local x = 0 for i = 1, 2e5 do x = (x + i * 0.5) % 1000003 end return x end
local descend = leaf
for level = 1, 16 do
  descend = load("local inner = ... return function() return inner() + 1 end",
    ("@app/level%d.lua"):format(level))(descend)
  jit.off(descend)
end
function programs.frames() descend() end

-- Closures and coroutines that are freed within milliseconds, as a server's are after a request.
function programs.requests()
  for _ = 1, 100 do
    local step = coroutine.wrap(function()
      for i = 1, 5 do coroutine.yield(pcall(function() return tree(i) end)) end
    end)
    for _ = 1, 5 do step() end
  end
end

-- Code that comes and goes, so that vmtop has itself woken for every sample.
function programs.reloading()
  load("local x = 0 for i = 1, 2e5 do x = (x + i * 0.5) % 1000003 end", "@reloaded.lua")()
  jit.flush()
  collectgarbage()
end

local program = assert(programs[arg[1]], "no such program")

-- The thread's clock: os.clock() moves only at kernel ticks while luajit -jp has its timer set.
local ffi = require("ffi")
ffi.cdef("int clock_gettime(int clock, long *time);")
local time, CLOCK_THREAD_CPUTIME_ID = ffi.new("long[2]"), 3
local function clock()
  ffi.C.clock_gettime(CLOCK_THREAD_CPUTIME_ID, time)
  return tonumber(time[0]) + tonumber(time[1]) / 1e9
end

local function run(times)
  local start = clock()
  for _ = 1, times do program() end
  return clock() - start
end

run(50)
local times = math.ceil(50 * 0.04 / run(50))
io.stdout:setvbuf("line")
for line in io.lines() do
  if line == "run" then print(run(times)) else assert(load(line))() print(run(50)) end
end
