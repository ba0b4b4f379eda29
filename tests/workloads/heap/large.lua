-- SPDX-License-Identifier: GPL-2.0-only
-- large.lua SHAPE MEGABYTES fills package.loaded.app.items, and waits for its input to end.
local ffi = require("ffi")
local shape, megabytes = arg[1], tonumber(arg[2])
local app = { items = {} }
package.loaded.app = app
collectgarbage("stop")

local items, int64 = app.items, ffi.typeof("int64_t")
local add = ({
  records = function(i) items[i] = { id = i, name = "user " .. i, tags = { i, i } } end,
  tables = function(i) items[i] = {} end,
  strings = function(i) items[i] = "s" .. i end,
  cdata = function(i) items[i] = int64(i) end,
  list = function(i) items.head = { items.head, i } end,
  shuffled = function(i)
    local other = math.random(i)
    items[i] = items[other]
    items[other] = { i, "s" .. i }
  end,
  garbage = function(i) items[1] = { i, "s" .. i } end,
})[shape]

local count = 0
while collectgarbage("count") < megabytes * 1024 do
  for i = count + 1, count + 1000 do add(i) end
  count = count + 1000
end
io.write("ready ", collectgarbage("count") * 1024, "\n")
io.flush()
io.read()
os.exit(0)
