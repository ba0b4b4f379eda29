-- SPDX-License-Identifier: GPL-2.0-only
-- Two allocation sites; prints each one's true share of the bytes, as counted
-- with the collector stopped. Usage: luajit allocations.lua [SECONDS]
local seconds = tonumber(arg[1]) or 5
local ring = {}

local function small_tables()
  for i = 1, 3000 do ring[i % 64 + 1] = { i } end
end

local function large_tables()
  for i = 1, 3000 do ring[i % 64 + 1] = { id = i, a = i, b = i, c = i, d = i, e = i } end
end

local function bytes_of(f)
  collectgarbage("stop")
  local before = collectgarbage("count")
  f()
  local after = collectgarbage("count")
  collectgarbage("restart")
  return after - before
end

while os.clock() < seconds do small_tables(); large_tables() end

local small, large = bytes_of(small_tables), bytes_of(large_tables)
print(("truth small_tables %.1f"):format(100 * small / (small + large)))
print(("truth large_tables %.1f"):format(100 * large / (small + large)))
