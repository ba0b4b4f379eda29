-- SPDX-License-Identifier: GPL-2.0-only
-- A test suite's assertions, by luassert and LuaUnit.
local common, check, unit = require("common"), require("luassert"), require("luaunit")
local spy, util = require("luassert.spy"), require("luassert.util")

local orders = common.orders(50)

common.keep_running(function()
  for _, order in ipairs(orders) do
    local copy = util.deepcopy(order)
    check.are.same(order, copy)
    check.is_not.equal(order, copy)
    check.is.near(order.total, copy.total, 0.01)
    unit.assertEquals(copy, order)
    unit.assertItemsEquals(copy.items, order.items)

    local ship = spy.new(function() end)
    ship(order.id, order.city)
    check.spy(ship).was.called_with(order.id, order.city)
  end
end)
