-- SPDX-License-Identifier: GPL-2.0-only
-- fixed_work.lua REQUESTS BATCH EXTRA: a fixed amount of work, of which encode is about half.
-- Each stage takes BATCH requests at a time, and encode does EXTRA percent more.
local requests, batch, extra = tonumber(arg[1]), tonumber(arg[2]), tonumber(arg[3])

local prices, parts = {}, {}
for id = 1, 5000 do prices["item" .. id] = id % 97 end
for id = 1, 60 do parts[id] = "item" .. id * 83 .. "=" .. id end
local text = table.concat(parts, "&")

local function decode()
  local order = {}
  for name, count in text:gmatch("(%w+)=(%d+)") do
    order[#order + 1] = { name = name, count = tonumber(count) }
  end
  return order
end

local function add_up(order, days)
  local sum = 0
  for day = 1, days do
    for _, item in ipairs(order) do sum = sum + prices[item.name] * item.count * day end
  end
  return sum
end

local function encode(sum)
  local bytes = 0
  for line = 1, 3 * (100 + extra) do
    bytes = bytes + #string.format("%d: %5.2f;", line % 100, sum / (line % 100 + 1))
  end
  return bytes
end

local sums, bytes = {}, 0
for first = 1, requests, batch do
  -- Requests differ in size, so that the work does not keep time with the sampler.
  for i = 1, batch do sums[i] = add_up(decode(), 10 + (first + i) * 7 % 23) end
  for i = 1, batch do bytes = bytes + encode(sums[i]) end
end
assert(bytes > 0)
