-- SPDX-License-Identifier: GPL-2.0-only
-- The truth of bench_names.py, from luacheck's parser: prints "LINE NAME" for each function of the
-- file arg[1], with "-" for the name of one that is assigned to no variable, field or string key.
local decoder, parser = require("luacheck.decoder"), require("luacheck.parser")

local names = {}

local function name_of(target)
  if target.tag == "Index" then
    return target[2].tag == "String" and target[2][1] or nil
  end
  return target[1]
end

local function assign(name, value)
  if value.tag == "Function" then
    names[value] = name
  elseif value.tag == "Paren" then
    assign(name, value[1])
  elseif value.tag == "Op" and (value[1] == "and" or value[1] == "or") then
    assign(name, value[2])
    assign(name, value[3])
  end
end

local function visit(node)
  if node.tag == "Set" or node.tag == "Local" or node.tag == "Localrec" then
    for i, value in ipairs(node[2] or {}) do
      assign(node[1][i] and name_of(node[1][i]), value)
    end
  elseif node.tag == "Pair" and node[1].tag == "String" then
    assign(node[1][1], node[2])
  elseif node.tag == "Function" then
    print(node.line .. " " .. (names[node] or "-"))
  end
  for _, child in ipairs(node) do
    if type(child) == "table" then
      visit(child)
    end
  end
end

visit((parser.parse(decoder.decode(assert(io.open(arg[1])):read("*a")))))
