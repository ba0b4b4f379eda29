-- SPDX-License-Identifier: GPL-2.0-only
-- Three inlined functions with no branch do one, two and five divisions. Each division waits for
-- the one before, so their times add. Prints the true share of each function's only line.
-- Usage: luajit chain.lua SECONDS WAY, where WAY is how the functions are called.
local ffi = require("ffi")
local K, ROUNDS = 1.0000001, 1e5
local ways = {}

-- Each way returns its loop, and then the three functions.
function ways.calls()
  local function one(x) return x / K end
  local function two(x) return x / K / K end
  local function five(x) return x / K / K / K / K / K end
  local function drive(x)
    for _ = 1, ROUNDS do x = five(two(one(x))) end
    return x
  end
  return drive, one, two, five
end

function ways.tail_calls()
  local function five(x) return x / K / K / K / K / K end
  local function two(x) return five(x / K / K) end
  local function one(x) return two(x / K) end
  local function drive(x)
    for _ = 1, ROUNDS do x = one(x) end
    return x
  end
  return drive, one, two, five
end

function ways.varargs()
  local function one(...) return (...) / K end
  local function two(_, ...) return (...) / K / K end
  local function five(...) return select(2, ...) / K / K / K / K / K end
  local function drive(x)
    for _ = 1, ROUNDS do x = five(0, (two(0, (one(x))))) end
    return x
  end
  return drive, one, two, five
end

function ways.pcall()
  local function one(x) return x / K end
  local function two(x) return x / K / K end
  local function five(x) return x / K / K / K / K / K end
  local function drive(x)
    local _
    for round = 1, ROUNDS do
      _, x = pcall(one, x)
      _, x = pcall(two, x)
      _, x = pcall(five, x)
    end
    return x
  end
  return drive, one, two, five
end

local function through_metatable(new)
  local methods = {}
  local meta = { __index = methods }
  function meta.__add(_, x) return x / K end
  function methods.two(_, x) return x / K / K end
  function meta.__mul(_, x) return x / K / K / K / K / K end
  local object = new(meta)
  local function drive(x)
    for _ = 1, ROUNDS do x = object * object:two(object + x) end
    return x
  end
  return drive, meta.__add, methods.two, meta.__mul
end

function ways.metamethods()
  return through_metatable(function(meta) return setmetatable({}, meta) end)
end

function ways.metatype()
  return through_metatable(function(meta) return ffi.metatype("struct { int unused; }", meta)() end)
end

local drive, one, two, five = ways[arg[2]]()
local deadline = os.clock() + tonumber(arg[1])
while os.clock() < deadline do drive(1.5) end
for work, divisions in pairs({ [one] = 1, [two] = 2, [five] = 5 }) do
  print(("truth chain.lua:%d %.1f"):format(debug.getinfo(work).linedefined, 100 * divisions / 8))
end
