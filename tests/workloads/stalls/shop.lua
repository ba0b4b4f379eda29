-- SPDX-License-Identifier: GPL-2.0-only
-- Handlers for nginx that keep their own times. One request in 100 blocks its worker for 50 ms.
local clock = require("clock")
local shop, lengths = {}, {}

local function resolve()
  clock.block(50)
end

function shop.search()
  local began = clock.now()
  clock.work(4)
  if #lengths % 100 == 99 then resolve() end -- RESOLVE
  lengths[#lengths + 1] = clock.now() - began
end

local function charge()
  ngx.sleep(0.15)
end

-- This one yields, so it holds up nobody else.
function shop.checkout()
  local began = clock.now()
  ngx.sleep(0.03)
  if ngx.var.arg_card then charge() end -- CHARGE
  ngx.say(clock.now() - began)
end

function shop.tell()
  ngx.say(table.concat(lengths, " "))
end

return shop
