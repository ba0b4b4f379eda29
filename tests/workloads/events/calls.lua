-- SPDX-License-Identifier: GPL-2.0-only
-- Calls of every kind, in known numbers. Usage: luajit calls.lua ROUNDS
jit.off()
jit.flush()
local zone = require("jit.zone")
local rounds = tonumber(arg[1])

local function fixed(a, b) return a + (b or 0) end
local function vararg(...) return (select("#", ...)) end
local function fib(n) if n < 2 then return n end return fib(n - 1) + fib(n - 2) end
local function deep(n) if n == 0 then return 0 end return 1 + deep(n - 1) end
local function deep_vararg(n, ...) if n == 0 then return 0 end return 1 + deep_vararg(n - 1, ...) end
local function protected() return 1 end
local function index() return 1 end
local object = setmetatable({}, { __index = index })

local function first()
  for i = 1, 3 do fixed(i) end
  vararg(1, 2, 3)
end

local function second()
  fixed(1, 2)
  vararg()
  pcall(protected)
  -- A string sends a builtin through its slow path, which starts it again.
  return math.cosh("1") + math.cosh(1) + #string.rep("x", 2) + object.missing
end

zone("counted")
for _ = 1, rounds do
  first()
  second()
end
fib(15)
-- A new coroutine has a small stack, and a call that finds no room is made twice.
coroutine.wrap(function() deep(199) end)()
coroutine.wrap(function() deep_vararg(149, 1, 2) end)()
zone()
