-- SPDX-License-Identifier: GPL-2.0-only
local common, moses = require("common"), require("moses")

local orders = common.orders(300)

local function cost(item)
  return item.count * item.price
end

local function add(a, b)
  return a + b
end

common.keep_running(function()
  local paid = moses.select(orders, function(order) return order.paid end)
  local by_city = moses.groupBy(paid, function(order) return order.city end)
  moses.map(by_city, function(group) return moses.sum(moses.pluck(group, "total")) end)
  moses.each(paid, function(order)
    assert(moses.reduce(moses.map(order.items, cost), add, 0) > 0)
  end)
  moses.unique(moses.pluck(orders, "customer"))
  moses.countBy(orders, function(order) return #order.items end)
  local page = moses.first(orders, 20)
  assert(moses.isEqual(moses.clone(page), page))
  moses.flatten(moses.zip(moses.range(1, 100), moses.reverse(moses.range(1, 100))))
end)
