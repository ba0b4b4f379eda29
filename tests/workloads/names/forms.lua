-- SPDX-License-Identifier: GPL-2.0-only
-- For chain.lua: the ways to define a function, and text that only looks like one.
local add, go, start = ...
local M, key = { inner = {} }, "computed"

local function plain() go("plain") end
function global_one() go("global_one") end
function M.field() go("field") end
function M.inner.deep(a, b, ...) go("deep") end
function M:_init(size) go("_init") end
add(plain, global_one, M.field, M.inner.deep, M._init)

local assigned = function() go("assigned") end
global_two = function() go("global_two") end
M.member = function() go("member") end
M["text/hover"] = function() go("text/hover") end
local later
later = function() go("later") end
add(assigned, global_two, M.member, M["text/hover"], later)

local first, count, second = function() go("first") end, #key, function() go("second") end
M.left, M.right = function() go("left") end, function() go("right") end
local function one() go("one") end local function other() go("other") end
add(first, second, M.left, M.right, one, other)

M.fallback = M.fallback or function() go("fallback") end
local chosen = count > 0 and function() go("chosen") end or function() go("unused") end
local bracketed = (function() go("bracketed") end)
add(M.fallback, chosen, bracketed)

local meta = {
  __call = function() go("__call") end;
  ["end"] = function() go("end") end,
  function() go("-") end,
  [key] = function() go("-") end,
  nested = { leaf = function() go("leaf") end },
}
add(meta.__call, meta["end"], meta[1], meta.computed, meta.nested.leaf)

local spread =
  -- local function decoy() end
  function
  (a,
   b)
    local text = [==[
      function hidden() ]] end
    ]==] .. "end \" \
      end" .. 'function' --[[ end
    ]] for _ = 1, 1 do if text then repeat until true end end
    go("spread")
  end
function
M.below
() go("below") end
add(spread, M.below)

local function factory()
  local function inside() go("inside") end
  local function set() later = function() go("later") end end
  set()
  add(inside, later)
  return function() go("-") end
end
M.product = factory()
M.on_the_spot = (function() return function() go("-") end end)()
M[key] = function() go("-") end
local wrapped = assert(function() go("-") end, tostring(key))
local pattern = setmetatable({}, { __div = function(_, action) return action end })
local captured = pattern / function() go("-") end
add(M.product, M.on_the_spot, M.computed, wrapped, captured, function() go("-") end)

M.alias, global_alias = plain, M.field
start()
return M
