-- SPDX-License-Identifier: GPL-2.0-only
-- Penlight's lexer, strings, pretty printer and XML.
local common = require("common")
local lexer, pretty = require("pl.lexer"), require("pl.pretty")
local stringx, xml = require("pl.stringx"), require("pl.xml")

local source, orders = common.source_of("pl.List"), common.orders(60)

common.keep_running(function()
  local counts = {}
  for kind in lexer.lua(source) do
    counts[kind] = (counts[kind] or 0) + 1
  end
  for _, line in ipairs(stringx.splitlines(source)) do
    line = stringx.strip(line)
    if stringx.startswith(line, "--") then
      stringx.ljust(stringx.join("_", stringx.split(line, " ")), 100)
    end
  end
  pretty.write(orders)

  local document = xml.new("orders")
  for _, order in ipairs(orders) do
    document:addtag("order", { city = order.city }):text(order.customer):up()
  end
  assert(#xml.basic_parse(tostring(document)) == #orders)
end)
