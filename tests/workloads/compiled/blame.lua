-- SPDX-License-Identifier: GPL-2.0-only
-- One trace inlines two functions. `count` is cheap and has a branch, so the trace's last snapshot
-- is in it. `costly` follows with no branch, and has nearly all of the time or of the memory.
-- Usage: luajit blame.lua SECONDS format|trigonometry|repeat|foreign|allocation
local ffi = require("ffi")
ffi.cdef("size_t strlen(const char *);")
local sin, exp = math.sin, math.exp
local text = ffi.new("char[?]", 30001, ("a"):rep(30000))
local totals = { calls = 0 }

local ways = {}
ways.format = { costly = function(i) return string.format("%d is %.4f", i, i / 3) end }
ways.trigonometry = { costly = function(i) return sin(i) + sin(i / 3) + exp(2 / i) end }
ways["repeat"] = { costly = function(i) return string.rep("ab", 500 + i % 2) end }
ways.foreign = { costly = function() return ffi.C.strlen(text) end }
ways.allocation = { costly = function(i) return { i, -i } end }
local costly = ways[arg[2]].costly

local function count(i)
  if i < 0 then totals.negative = true end
  totals.calls = totals.calls + 1
end

local function drive()
  for i = 1, 2000 do
    count(i)
    totals.last = costly(i)
  end
end

local seconds = tonumber(arg[1])
while os.clock() < seconds do drive() end
