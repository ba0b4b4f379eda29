-- SPDX-License-Identifier: GPL-2.0-only
-- Handlers for nginx that do their work in coroutines and light threads.
local resumers = {}

-- These two are called, and never tail called, so that their callers stay on the stack.
local function burn(rounds)
  local x = 0
  for i = 1, rounds do x = (x + i * 0.5) % 1000003 end
end

local function litter(count)
  for i = 1, count do resumers.kept = { i } end
end

local function inner(work, amount)
  while true do
    work(amount)
    coroutine.yield(true)
  end
end

local function middle(work, amount)
  local thread = coroutine.create(inner)
  while true do
    coroutine.resume(thread, work, amount) -- RESUME
    coroutine.yield(true)
  end
end

local function outer(work, amount, turns)
  local generator = coroutine.wrap(middle)
  for _ = 1, turns do
    generator(work, amount) -- WRAP
  end
end

function resumers.nested() outer(burn, 1e5, 10) end
function resumers.brief() outer(burn, 200, 2000) end
function resumers.stuck() outer(burn, math.huge, 1) end
function resumers.littering() outer(litter, 10, 10) end
function resumers.sleeping() outer(ngx.sleep, 1000, 1) end

local function descend(depth)
  if depth == 0 then burn(math.huge) end
  coroutine.wrap(descend)(depth - 1)
end

function resumers.deep() descend(20) end

-- Spoils the link from the coroutine's context back to it, as a module of another layout would.
function resumers.spoilt()
  outer(function()
    require("ffi").cast("void **", require("thread.exdata2")())[1] = nil
    burn(math.huge)
  end, 0, 1)
end

local function at_spawn() burn(3e5) end
local function awaited() ngx.sleep(0.001) burn(3e5) end
local function detached() ngx.sleep(0.001) outer(burn, 3e5, 1) end

function resumers.threads()
  ngx.thread.spawn(at_spawn)
  ngx.thread.wait(ngx.thread.spawn(awaited))
  ngx.thread.spawn(detached)
end

-- Uses this much CPU time.
function resumers.spend(seconds)
  local stop = os.clock() + seconds
  while os.clock() < stop do burn(1e3) end
end

return resumers
