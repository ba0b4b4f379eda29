-- SPDX-License-Identifier: GPL-2.0-only
-- Loads each of FOLDER/lua/plugin_N/init.lua in turn, again and again. A name is made afresh and
-- collected after each load, so that the next one takes its place in memory.
-- Usage: luajit loading.lua FOLDER COUNT require|dofile|loadfile SECONDS
local folder, count, how = arg[1], tonumber(arg[2]), arg[3]
package.path = folder .. "/lua/?/init.lua"
jit.off()

local loaders = {
  require = function(number)
    require("plugin_" .. number)
    package.loaded["plugin_" .. number] = nil
  end,
  dofile = function(number) dofile(folder .. "/lua/plugin_" .. number .. "/init.lua") end,
  loadfile = function(number) loadfile(folder .. "/lua/plugin_" .. number .. "/init.lua")() end,
}

-- Each is loaded below a chunk that has its number, which is the truth.
local callers = {}
for number = 1, count do
  callers[number] = load("local loader, number = ... loader(number)", "=truth_" .. number)
end

local stop = os.clock() + tonumber(arg[4])
while os.clock() < stop do
  for number, caller in ipairs(callers) do
    caller(loaders[how], number)
    collectgarbage()
  end
end
