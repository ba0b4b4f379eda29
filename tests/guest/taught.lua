-- SPDX-License-Identifier: GPL-2.0-only
-- Runs functions that are easy to mistake for one another, each in a zone that says which it is.
-- Half way through, it edits and reloads two of their files, which are in the current folder.
-- Usage: luajit taught.lua FIFO ROUNDS. It starts when the FIFO is written to, and answers on it.
local zone = require("jit.zone")

local function define(name, field)
  return ("function M.%s(t) for i = 1, 30000 do t.%s = i end end"):format(name, field or "x")
end

local function chunk_of(path, text)
  local file = assert(io.open(path, "w"))
  file:write("local M = {} ", text, " return M")
  file:close()
  return assert(loadfile(path))
end

local function interpreted(chunk)
  jit.off(chunk, true)
  return chunk()
end

local function module(path, text)
  return interpreted(chunk_of(path, text))
end

local twins = chunk_of("twins.lua", define("left") .. " " .. define("right"))
package.loaded.stripped = interpreted(load(string.dump(twins, true), "=stripped"))
local cases = interpreted(twins)
cases.stripped_left = package.loaded.stripped.left
cases.stripped_right = package.loaded.stripped.right
cases.a = module("a/m.lua", define("from_a")).from_a
cases.b = module("b/m.lua", define("from_b")).from_b
cases.anonymous = module("anonymous.lua", define("f"):gsub("function M.f", "M[1] = function"))[1]
cases.old = module("edited.lua", define("old")).old
package.loaded.moved = module("moved.lua", define("upper") .. "\n" .. define("lower"))

local function step(sum, i)
  return (sum + i) % 7
end

function cases.compiled(t)
  for i = 1, 10000 do t.x = step(t.x, i) end
end

function cases.allocates(t)
  for _ = 1, 3000 do t.x = {} end
end

local function run()
  for _ = 1, tonumber(arg[2]) do
    for name, case in pairs(cases) do
      zone(name)
      case({ x = 0, y = 0 })
      zone()
    end
  end
end

jit.off(run)
io.stdout:write("ready\n")
io.stdout:flush()
local order = assert(io.open(arg[1]))
order:read("*a")
order:close()
run()
-- The new function has the old one's size and line, and is likely to get its address.
cases.old = nil
collectgarbage()
cases.new = module("edited.lua", define("new", "y")).new
-- One twin now has the other's line.
cases.moved = module("moved.lua", "\n" .. define("upper")).upper
run()
io.open(arg[1], "w"):close()
-- This blocks for good. perf record would end early if its targets did.
io.open(arg[1])
