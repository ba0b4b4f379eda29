-- SPDX-License-Identifier: GPL-2.0-only
-- Allocates in every way with the collector stopped, and prints the VM's own count of bytes at
-- the start and the end, and for the zone "encode". Usage: luajit heap.lua OPERATIONS [nojit]
collectgarbage("stop")
if arg[2] then jit.off() end
local zone = require("jit.zone")
local operations = tonumber(arg[1])
local function bytes() return collectgarbage("count") * 1024 end
local array, hash, last = {}, {}

local function encode(i)
  last = { i, i + 1 }
end

local function grow(i)
  array[i] = ("x"):rep(i % 200) .. i
  hash[-i] = function() return i end
end

local function encode_all()
  for i = 1, operations do encode(i) end
end

zone("warm")
encode_all()
encode_all()
zone()
for i = 1, operations do grow(i) end
zone("encode")
local before = bytes()
encode_all()
local after = bytes()
zone()
io.stderr:write(("encode %d\nheap %d\n"):format(after - before, bytes()))
