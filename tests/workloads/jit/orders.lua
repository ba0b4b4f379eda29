-- SPDX-License-Identifier: GPL-2.0-only
-- The program of Documentation/getting-started.md. Usage: luajit orders.lua [ROUNDS]
local orders = {}
for i = 1, 1000 do orders[i] = { price = i % 90 + 10, count = i % 5 + 1, rate = i % 3 * 0.1 } end

local function revenue()
  local sum = 0
  for _, order in ipairs(orders) do
    local function with_tax(amount) return amount * (1 + order.rate) end
    sum = sum + with_tax(order.price * order.count)
  end
  return sum
end

local function demand()
  local sum = 0
  for day = 1, 4 do
    for _, order in ipairs(orders) do sum = sum + order.count * day % 7 end
  end
  return sum
end

local total = 0
for _ = 1, tonumber(arg[1]) or 15000 do total = total + revenue() + demand() end
print(total)
