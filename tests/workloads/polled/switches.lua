-- SPDX-License-Identifier: GPL-2.0-only
-- Coroutines of two kinds take turns. The quick ones switch after every LOOPS rounds of work, and
-- the slow one after all the rounds of their turns together, so each kind has half of the work.
-- Usage: luajit switches.lua SECONDS QUICK_COROUTINES LOOPS
local seconds, quick_count, loops = tonumber(arg[1]), tonumber(arg[2]), tonumber(arg[3])
local TURNS = 200

local function work(rounds)
  local x = 0
  for i = 1, rounds do x = (x + i * 0.5) % 1003 end
  return x
end

local function quick()
  while true do
    local x = work(loops)
    x = coroutine.yield(x)
  end
end

local function slow()
  while true do
    local x = work(loops * TURNS)
    x = coroutine.yield(x)
  end
end

local pool, next_quick = {}, 1
for i = 1, quick_count do pool[i] = coroutine.create(quick) end
local resume_slow = coroutine.wrap(slow)

local function run_quick()
  for _ = 1, TURNS do
    coroutine.resume(pool[next_quick])
    next_quick = next_quick % quick_count + 1
  end
  return true
end

local function run_slow()
  resume_slow()
  return true
end

local measure = dofile(arg[0]:gsub("[^/]*$", "../accuracy/truth.lua", 1))
arg = { seconds, "at-random" }
measure({ "run_quick", function() assert(run_quick()) end,
          "run_slow", function() assert(run_slow()) end })
