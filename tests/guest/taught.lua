-- SPDX-License-Identifier: GPL-2.0-only
-- Runs functions that are easy to mistake for one another, each in a zone that says which it is.
-- It writes their files in the current folder. Once a file named "edit" is there, it replaces one.
local zone = require("jit.zone")

local function body(word)
  return ("(t) for i = 1, 3000 do t.%s = i end end"):format(word)
end

local function module(path, text)
  local file = assert(io.open(path, "w"))
  file:write("local M = {} ", text, " return M")
  file:close()
  local chunk = assert(loadfile(path))
  jit.off(chunk, true)
  return chunk
end

local function stripped(chunk)
  local copy = assert(load(string.dump(chunk, true), "=stripped"))
  jit.off(copy, true)
  return copy
end

local twins = module("twins.lua", "function M.left" .. body("x") .. " function M.right" .. body("x"))
package.loaded.stripped = stripped(twins)()
local cases = {
  ["a/m"] = module("a/m.lua", "function M.from_a" .. body("x"))().from_a,
  ["b/m"] = module("b/m.lua", "function M.from_b" .. body("x"))().from_b,
  anonymous = module("anonymous.lua", "M[1] = function" .. body("x"))()[1],
  edited = module("edited.lua", "function M.old" .. body("x"))().old,
  stripped_left = package.loaded.stripped.left,
  stripped_right = package.loaded.stripped.right,
}
for name, twin in pairs(twins()) do cases[name] = twin end

local function step(sum, i)
  return (sum + i) % 7
end

function cases.compiled(t)
  for i = 1, 5000 do t.x = step(t.x, i) end
end

-- The new function has the old one's size and line, and is likely to get its address.
local function reload_if_asked()
  if not os.remove("edit") then return end
  cases.edited = nil
  collectgarbage()
  cases.reloaded = module("edited.lua", "function M.new" .. body("y"))().new
end

local function run()
  for _ = 1, tonumber(arg[1]) do
    for name, case in pairs(cases) do
      zone(name)
      case({ x = 0, y = 0 })
      zone()
    end
    reload_if_asked()
  end
end

jit.off(run)
io.stdout:write("ready\n")
io.stdout:flush()
run()
