-- SPDX-License-Identifier: GPL-2.0-only
-- Only lua-json's encoder: its decoder is LPeg, which is C.
local common, json = require("common"), require("json")

local orders = common.orders(100)

common.keep_running(function()
  json.encode(orders)
end)
