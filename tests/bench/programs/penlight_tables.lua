-- SPDX-License-Identifier: GPL-2.0-only
-- Penlight's containers.
local common = require("common")
local List, Set, OrderedMap = require("pl.List"), require("pl.Set"), require("pl.OrderedMap")
local array2d, seq, tablex = require("pl.array2d"), require("pl.seq"), require("pl.tablex")

local orders = List(common.orders(300))
local grid = array2d.new(40, 40, function(i, j) return i * j % 17 end)

common.keep_running(function()
  local paid = orders:filter(function(order) return order.paid end)
  local totals = paid:map(function(order) return order.total end)
  assert(totals:reduce("+") > 0 and seq.sum(seq.list(totals)) > 0)

  local by_city = OrderedMap()
  for order in paid:iter() do
    by_city:set(order.city, (by_city[order.city] or 0) + order.total)
  end
  local customers = Set(orders:map(function(order) return order.customer end))
  local payers = Set(paid:map(function(order) return order.customer end))
  assert(Set.len(customers - payers) < Set.len(customers + payers))

  local page = orders:slice(1, 40)
  assert(tablex.deepcompare(tablex.deepcopy(page), page, true))
  local doubled = array2d.map(function(x) return 2 * x end, grid)
  assert(array2d.reduce2("+", "+", doubled) > #array2d.flatten(grid))
end)
