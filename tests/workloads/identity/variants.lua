-- SPDX-License-Identifier: GPL-2.0-only
-- Holds functions in new coroutines for vmtop dump to list, prints "ready", and waits for its input.
-- Those of a chunk named "apart ..." all differ. Those of one named "same ..." are one function.
-- A chunk named "twins ..." has three functions, and is loaded twice.
local util = require("jit.util")

HELD = {}

local function hold(...)
  for _, held in ipairs({ ... }) do HELD[#HELD + 1] = coroutine.create(held) end
end

local function compile(source, name) return assert(loadstring(source, "=" .. name)) end

local function strip(chunk, name) return compile(string.dump(chunk, true), name) end

-- Each template is filled in with either word. The bodies have the same shape.
local APART = {
  operator = { "return a %s b", "+", "-" },
  operand = { "return a - %s", "a", "b" },
  result = { "return %s", "a", "b" },
  comparison = { "return a() %s b()", "<", ">" },
  short = { "return a + %s", "1", "2" },
  number = { "return a + %s", "0.25", "0.75" },
  string = { "return '%s'", "left", "rite" },
  long_string = { "return '" .. ("x"):rep(5000) .. "%s'", "a", "b" },
  zero_byte = { "return 'a%sb'", "\\0", " " },
  field = { "return a.%s", "left", "rite" },
  list = { "return { 1, %s }", "2", "3" },
  record = { "return { left = %s }", "true", "false" },
  key = { "return { %s = 1 }", "left", "rite" },
  swapped = { "return { %s }", "x = 1, y = 2", "x = 2, y = 1" },
  cdata = { "return 1%s", "LL", "ULL" },
  complex = { "return %si", "1", "2" },
  nested = { "return function() return %s end", "1", "2" },
  upvalue = { "return %s", "first", "other" },
}

for name, case in pairs(APART) do
  for i = 2, 3 do
    local source = "local first, other return function(a, b) " .. case[1]:format(case[i]) .. " end"
    hold(compile(source, "apart " .. name)())
    hold(strip(compile(source, name), "apart stripped " .. name)())
  end
end
hold(compile("return function(left) end, function(rite) end", "apart parameter")())
hold(compile("return function() end, function(...) end", "apart vararg")())

-- Nothing but their order tells these apart.
local TWIN = "function(a) return a.x end"
local TWINS = ("return %s, function() return { 1 } end, %s"):format(TWIN, TWIN)
for _ = 1, 2 do
  hold(compile(TWINS, "twins")())
  hold(strip(compile(TWINS, ""), "twins stripped")())
end

-- Running each of these makes LuaJIT rewrite some of its instructions.
local PATCHED = {
  ["for"] = "local x = 0 for i = 1, n do x = x + i end return x",
  ["while"] = "while n > 0 do n = n - 1 end return n",
  ipairs = "local x = 0 for _, v in ipairs(list) do x = x + v end return x",
  pairs = "local x = 0 for _, v in pairs(list) do x = x + v end return x",
  ["not next"] = "local pairs = ipairs for _, v in pairs(list) do n = v end return n",
  call = "return math.max(n, tostring(n):len(), #{ a = n, b = 2, 3 })",
  recursion = "if n < 2 then return 1 end local x = self(n % 12 - 1) + self(n % 12 - 2) return x",
}

local function bytecode(of)
  local words = {}
  for position = 0, util.funcinfo(of).bytecodes - 1 do
    words[#words + 1] = util.funcbc(of, position)
  end
  return table.concat(words, " ")
end

local list = {}
for i = 1, 500 do list[i] = i end

local function exercise(hot)
  for _ = 1, 200 do hot(503, list) end
end
jit.off(exercise)
jit.on()

for name, body in pairs(PATCHED) do
  local source = "local function self(n, list) " .. body .. " end return self"
  for _, is_stripped in ipairs({ false, true }) do
    local function reload()
      local chunk = compile(source, "same " .. name)
      return (is_stripped and strip(chunk, "same stripped " .. name) or chunk)()
    end
    local fresh, compiled, refused = reload(), reload(), reload()
    jit.off(refused)
    exercise(compiled)
    exercise(refused)
    assert(bytecode(compiled) ~= bytecode(fresh) or bytecode(refused) ~= bytecode(fresh), name)
    hold(fresh, compiled, refused)
  end
end

collectgarbage()
print("ready")
io.stdout:flush()
io.read()
