-- SPDX-License-Identifier: GPL-2.0-only
local common, messagepack = require("common"), require("MessagePack")

local orders = common.orders(200)

common.keep_running(function()
  assert(#messagepack.unpack(messagepack.pack(orders)) == #orders)
end)
