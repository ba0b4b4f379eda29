-- SPDX-License-Identifier: GPL-2.0-only
-- A scheduler that keeps COUNT requests in flight, each a new coroutine that fetches, pauses,
-- computes and blocks. It prints each step's true share of their time, and that time in seconds.
-- Usage: luajit tasks.lua SECONDS [COUNT [SCALE [OLD_OBJECTS [GARBAGE_PER_REQUEST]]]]
local ffi = require("ffi")
ffi.cdef([[
  int usleep(unsigned);
  int clock_gettime(int, long *);
]])

local seconds, count, scale = tonumber(arg[1]), tonumber(arg[2]) or 40, tonumber(arg[3]) or 1
local garbage = tonumber(arg[5]) or 0
local old = {}
for i = 1, tonumber(arg[4]) or 0 do old[i] = {} end

local time = ffi.new("long[2]")
local function now()
  ffi.C.clock_gettime(1, time)
  return tonumber(time[0]) + tonumber(time[1]) / 1e9
end

-- A binary heap of the sleepers, by the time at which they are due.
local due, sleepers, size = {}, {}, 0
local function push(moment, thread)
  size = size + 1
  local at = size
  while at > 1 and due[bit.rshift(at, 1)] > moment do
    local parent = bit.rshift(at, 1)
    due[at], sleepers[at], at = due[parent], sleepers[parent], parent
  end
  due[at], sleepers[at] = moment, thread
end

local function pop()
  local first, moment, thread, at = sleepers[1], due[size], sleepers[size], 1
  sleepers[size], size = false, size - 1
  while 2 * at <= size do
    local child = 2 * at < size and due[2 * at + 1] < due[2 * at] and 2 * at + 1 or 2 * at
    if due[child] >= moment then break end
    due[at], sleepers[at], at = due[child], sleepers[child], child
  end
  if size > 0 then due[at], sleepers[at] = moment, thread end
  return first
end

local function sleep(milliseconds)
  push(now() + milliseconds / 1000 * scale * (0.5 + math.random()), coroutine.running())
  coroutine.yield()
end

-- The thread is kept busy for about half of the time, however many requests there are.
local work = 0.04 * scale / count / 4

local function fetch() sleep(30) end
local function pause() sleep(10) end
local function block() ffi.C.usleep(work * 1e6) end
local function compute()
  local finish = now() + work
  for i = 1, garbage do old.last = { i } end
  while now() < finish do end
end

local spent, began = { fetch = 0, pause = 0, compute = 0, block = 0 }, now()
local finish = began + seconds
local function lap(step, start)
  local moment = now()
  spent[step] = spent[step] + moment - start
  return moment
end

local function request()
  local start = now()
  fetch()
  start = lap("fetch", start)
  pause()
  start = lap("pause", start)
  compute()
  start = lap("compute", start)
  if work > 1e-4 then block() end
  lap("block", start)
end

-- Otherwise a trace would inline the steps, and a poll could not tell them apart.
jit.off(request)

local function start_request() assert(coroutine.resume(coroutine.create(request))) end

for _ = 1, count do start_request() end
while size > 0 do
  local wait = due[1] - now()
  if wait > 0 and now() < finish then ffi.C.usleep(math.max(wait, count * 1e-6) * 1e6) end
  local thread = pop()
  assert(coroutine.resume(thread))
  if coroutine.status(thread) == "dead" and now() < finish then start_request() end
end

local total = spent.fetch + spent.pause + spent.compute + spent.block
for step, length in pairs(spent) do
  io.stderr:write(("truth %s %.2f\n"):format(step, 100 * length / total))
end
io.stderr:write(("truth seconds %.3f\n"):format(total))
