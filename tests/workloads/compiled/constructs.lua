-- SPDX-License-Identifier: GPL-2.0-only
-- A hot loop for each thing that the compiler treats in a way of its own. No line does two things
-- that could be mistaken for each other, so that every IR instruction has one right line.
local bit, ffi = require("bit"), require("ffi")
local ROUNDS = 400
local cases = {}

-- Calls ------------------------------------------------------------------------------------------

local function square(x)
  return x * x
end

local function hypotenuse(a, b)
  local sum = square(a) + square(b)
  return math.sqrt(sum)
end

local function forward(a, b)
  return hypotenuse(a + 0.5, b)
end

function cases.calls_and_tail_calls(total)
  for i = 1, ROUNDS do
    local length = forward(i, total)
    total = length / 3
  end
  return total
end

local function weigh(first, ...)
  local second, third = ...
  local count = select("#", ...)
  return first * second + third / count
end

function cases.varargs(total)
  for i = 1, ROUNDS do
    total = weigh(total, 0.5, i)
  end
  return total
end

function cases.protected_calls(total)
  for i = 1, ROUNDS do
    local _, first = pcall(square, i + 0.5)
    local _, second = xpcall(forward, print, first, total)
    total = second / 7
  end
  return total
end

local function fibonacci(n)
  if n < 2 then
    return n
  end
  local left = fibonacci(n - 1)
  local right = fibonacci(n - 2)
  return left + right
end

function cases.recursion()
  return fibonacci(18)
end

local function counter(step)
  local count = 0
  return function()
    count = count + step
    return count
  end
end

function cases.closures(total)
  local counters = { counter(1), counter(2), counter(3), counter(4), counter(5) }
  for i = 1, ROUNDS do
    local next_count = counters[i % 5 + 1]
    total = total * 0.5 + next_count()
  end
  return total
end

-- Branches and loops -----------------------------------------------------------------------------

function cases.side_traces(total)
  for i = 1, ROUNDS * 3 do
    if i % 3 == 0 then
      total = total * 0.75
    elseif i % 3 == 1 then
      total = total + square(i + 0.25)
    else
      total = total / 5
    end
  end
  return total
end

-- The second test has no guard, as the first has settled it.
function cases.repeated_tests(total)
  local sides = { left = 0.5, right = 0.25 }
  for i = 1, ROUNDS do
    local near = total < i * 1.5 and "left" or "right"
    local far = total < i * 1.5 and "right" or "left"
    total = total * sides[near]
    total = total + square(sides[far])
  end
  return total
end

function cases.nested_loops(total)
  for row = 1, ROUNDS do
    local column = 0
    while column < 20 do
      column = column + 1
      total = total * 0.5 + row
    end
  end
  return total
end

-- The loop's guard is folded, so the first guard after its start is that of the global.
local function first_round(x)
  for _ = 1, ROUNDS do
    local third = math.abs(x) / 3
    return third
  end
end

function cases.constant_loops(total)
  for _ = 1, ROUNDS do
    total = first_round(total)
  end
  return total
end

function cases.iterators(total)
  local list, map = { 1.5, 2.5, 3.5, 4.5, 5.5 }, { a = 1.5, b = 2.5, c = 3.5, d = 4.5 }
  for _ = 1, ROUNDS do
    for _, value in ipairs(list) do
      total = total * 0.5 + value
    end
    for _, value in pairs(map) do
      total = total / 3 + value
    end
  end
  return total
end

function cases.stitches(total)
  for i = 1, ROUNDS do
    local half = square(i + 0.5)
    local word = string.match("one two", "%a+")
    total = total / 3 + #word * half
  end
  return total
end

-- Tables and metatables --------------------------------------------------------------------------

local Vector = {}
Vector.__index = Vector

local function vector(x, y)
  local fields = { x = x, y = y }
  return setmetatable(fields, Vector)
end

function Vector.__add(a, b)
  local x = a.x + b.x
  local y = a.y + b.y
  return vector(x, y)
end

function Vector.__unm(a)
  return vector(-a.x, -a.y)
end

function Vector.__lt(a, b)
  return a.x < b.x
end

function Vector.__call(a, factor)
  return a.y * factor
end

function Vector:dot(other)
  return self.x * other.x + self.y * other.y
end

function cases.metamethods(total)
  local position, step = vector(0.5, 0.25), vector(1.5, 2.5)
  for _ = 1, ROUNDS do
    position = position + step
    local opposite = -position
    if opposite < step then
      total = total + position:dot(step)
    end
    total = total / position(3)
  end
  return total
end

function cases.proxies(total)
  local store = { value = 1.5 }
  local proxy = setmetatable({}, {
    __index = function(_, key)
      return store[key] * 0.5
    end,
    __newindex = function(_, key, value)
      store[key] = value + 1
    end,
  })
  for _ = 1, ROUNDS do
    local value = proxy.value
    proxy.value = value
    total = total + value
  end
  return total
end

function cases.lists(total)
  local list = {}
  for i = 1, ROUNDS do
    table.insert(list, i + 0.5)
    list[#list + 1] = total
    total = total / 3 + table.remove(list)
  end
  return total
end

-- Builtins ---------------------------------------------------------------------------------------

function cases.mathematics(total)
  for i = 1, ROUNDS do
    local wave = math.sin(i + 0.5)
    local whole = math.floor(wave * 100)
    local least = math.min(whole, total)
    local chance = math.random(6)
    total = least % 7.5 + chance
  end
  return total
end

function cases.bits(total)
  for i = 1, ROUNDS do
    local mixed = bit.bxor(total, i)
    local turned = bit.rol(mixed, 5)
    local high = bit.rshift(turned, 3)
    total = bit.band(high, 0xfff0)
  end
  return total
end

function cases.strings(total)
  local text, kept = ("abc,def;"):rep(60), {}
  for i = 1, ROUNDS do
    local byte = text:byte(i)
    kept.piece = text:sub(i, i + 3)
    kept.upper = kept.piece:upper()
    kept.joined = text .. i
    kept.line = string.format("%5.1f", total)
    local comma = text:find(",", i, true)
    total = total / 3 + byte * comma
  end
  return total
end

-- The count of bytes is in a guard alone.
function cases.byte_lists(total)
  local function sum(text)
    local _ = os.time()
    local bytes = { text:byte(1, -1) }
    return square(bytes[3]) + #text
  end
  local words = { "abcdef", "ghijkl" }
  for i = 1, ROUNDS do
    total = total / 3 + sum(words[i % 2 + 1])
  end
  return total
end

-- The FFI ----------------------------------------------------------------------------------------

ffi.cdef([[
  typedef struct { double x, y; } constructs_point;
  size_t strlen(const char *text);
]])

local Point
Point = ffi.metatype("constructs_point", {
  __add = function(a, b)
    local x = a.x + b.x
    local y = a.y + b.y
    return Point(x, y)
  end,
  __index = {
    area = function(point)
      return point.x * point.y
    end,
  },
})

function cases.metatypes(total)
  local position, step = Point(0.5, 0.25), Point(1.5, 2.5)
  for _ = 1, ROUNDS do
    position = position + step
    total = total / 3 + position:area()
  end
  return total
end

function cases.foreign_data(total)
  local points, words = ffi.new("constructs_point[?]", ROUNDS + 1), { "one", "three" }
  for i = 1, ROUNDS do
    points[i].x = total
    local length = ffi.C.strlen(words[i % 2 + 1])
    local doubled = length * 3
    total = points[i - 1].y + tonumber(doubled)
  end
  return total
end

-- The order of pairs() differs from run to run, and what is compiled would differ with it.
local names = {}
for name in pairs(cases) do
  names[#names + 1] = name
end
table.sort(names)
for _, name in ipairs(names) do
  cases[name](1.5)
end
-- Given a number of seconds, it keeps its traces for that long.
while os.clock() < (tonumber(arg[1]) or 0) do end
return cases
