-- SPDX-License-Identifier: GPL-2.0-only
-- A large cache that stays as it is, and sessions that leak. With "busy" it leaks and makes garbage
-- for ever; with "ends" it leaks, lets go and ends; with "sleeps" it leaks and sleeps; else it adds
-- as many as each line of its input says.
local ffi = require("ffi")
ffi.cdef("int usleep(unsigned int);")
local app = { cache = {}, sessions = {} }
package.loaded.app = app
local count = 0

local function leak(more)
  for _ = 1, more do
    count = count + 1
    app.sessions["user " .. count] = { id = count, name = "name " .. count }
  end
end

local function churn(seconds)
  local stop = os.clock() + seconds
  while os.clock() < stop do
    for i = 1, 1000 do app.last = { i, tostring(i + count), function() return i end } end
    if count < 60000 then leak(20) end
  end
end

for i = 1, 20000 do app.cache[i] = { i } end
leak(arg[1] and 30000 or 0)
if arg[1] == "ends" then
  for _ = 1, 15 do
    churn(0.01)
    ffi.C.usleep(200000)
  end
  package.loaded.app, app = nil, nil
  collectgarbage()
  ffi.C.usleep(300000)
  os.exit(0)
end
repeat
  collectgarbage()
  io.write("ready ", collectgarbage("count") * 1024, "\n")
  io.flush()
  if arg[1] == "busy" then churn(1000) end
  if arg[1] == "sleeps" then ffi.C.usleep(1e9) end
  local more = io.read("*n")
  leak(more or 0)
until not more
os.exit(0)
