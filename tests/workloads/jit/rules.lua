-- SPDX-License-Identifier: GPL-2.0-only
-- Code that stays interpreted because of where LuaJIT starts traces, and not only of what it can
-- compile. Each case gets the same time. Usage: luajit rules.lua SECONDS
local seconds = tonumber(arg[1])

-- No trace starts at a vararg function, and none comes from table.sort.
local function less(...)
  local a, b = ...
  local noise = ((a * 31 + b) % 1009 * 17 + a) % 1013
  return a + noise - noise < b
end

local numbers = {}
for i = 1, 200 do numbers[i] = i end

local function sort()
  table.sort(numbers, less)
end

-- A class library's constructor: two vararg functions, of which the inner makes a closure.
local function construct(class, object, ...)
  object.super = function() return class end
  object.value = (... * 31 + 7) % 1009 % 13 % 7
  return object
end

local Class = setmetatable({}, { __call = function(class, ...)
  local object = construct(class, {}, ...)
  return object
end })

local function instantiate()
  for i = 1, 2e3 do Class(i) end
end

-- The trace that should go on after os.time aborts, and is never tried again.
local function after_stitch()
  local x, last = 0, nil
  for i = 1, 2e3 do
    os.time()
    last = function() return x end
    x = (x + i % 3 + i % 5 + i % 7) % 1009 % 13
  end
  return last
end

-- A trace that starts here cannot return from the builtin, and no caller's trace takes it in.
local function third(x)
  return math.floor((x * 31 + 7) % 1009 % 113 / 3)
end

local function tail_call()
  for i = 1, 1e4 do
    local _ = function() end
    third(i)
  end
end

-- No trace starts while the collector calls a finalizer.
local model = newproxy(true)
getmetatable(model).__gc = function()
  local x = 0
  for i = 1, 2e3 do x = x + i % 7 end
  return x
end

local function finalize()
  for _ = 1, 20 do newproxy(model) end
  collectgarbage()
end

local function main()
  while os.clock() < seconds do
    for _, case in ipairs({ sort, instantiate, after_stitch, tail_call, finalize }) do
      local stop = os.clock() + 0.005
      repeat case() until os.clock() > stop
    end
  end
end
jit.off(main)
main()
