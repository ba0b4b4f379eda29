-- SPDX-License-Identifier: GPL-2.0-only
local common, inspect = require("common"), require("inspect")

local orders = common.orders(100)

common.keep_running(function()
  inspect(orders)
end)
