-- SPDX-License-Identifier: GPL-2.0-only
-- For chain.lua: functions that can be named with no source and no main chunk.
local add, go = ...
local M, Class = {}, {}

local function helper() go("helper") end
local function exported() go("exported") end
function M.access() go("access") return helper, exported end
function by_owner() go("by_owner") end
function Class:method() go("method") end
M.alias, an_alias = exported, M.access
M.object = setmetatable({}, { __index = Class, __call = function() go("__call") end })

function M.make()
  local function inner() go("inner") end
  return inner, function() go("-") end
end

local function class() return function() go("-") end end
M.List, M.Point = class(), class()

add(helper, exported, M.access, by_owner, Class.method, getmetatable(M.object).__call, M.List)
add(M.make())
return M
