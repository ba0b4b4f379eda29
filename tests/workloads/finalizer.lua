-- SPDX-License-Identifier: GPL-2.0-only
-- The time goes to `release`, called from a __gc finalizer.
-- Right: `release` is the leaf of nearly every sample. Usage: luajit finalizer.lua [SECONDS]
local seconds = tonumber(arg[1]) or 5

local function release()
  local x = 0
  for i = 1, 1e6 do x = x + i % 11 end
  return x
end

local function make_garbage()
  getmetatable(newproxy(true)).__gc = function() release() end
end

while os.clock() < seconds do
  make_garbage()
  collectgarbage()
end
