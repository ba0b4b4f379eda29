-- SPDX-License-Identifier: GPL-2.0-only
-- A small heap with a little of everything, that never rests.
local ffi = require("ffi")
local has_buffers, buffer = pcall(require, "string.buffer")
local weak = setmetatable({}, { __mode = "kv" })
kept = { text = has_buffers and buffer.new():put(("x"):rep(5000)) }

local function work(...)
  local mine = { ("y"):rep(3000), ... }
  while true do
    for i = 1, 200 do
      kept[i % 16] = { ffi.new("int[?]", i), ffi.new("int64_t", i), function() return mine, i end }
      weak[i] = kept[i % 16]
    end
    pcall(coroutine.yield)
  end
end

kept[1.5] = coroutine.wrap(work)
while true do kept[1.5](1, 2) end
