-- SPDX-License-Identifier: GPL-2.0-only
-- What the programs of bench_compiled.py share. Each takes the CPU seconds to run for.
local common = {}

math.randomseed(1)

function common.keep_running(step)
  local deadline = os.clock() + tonumber(arg[1])
  while os.clock() < deadline do
    step()
  end
end

local cities = { "Lisbon", "Oslo", "Quito", "Nairobi", "Hanoi", "Perth", "Calgary" }

-- Records such as a web service handles.
function common.orders(count)
  local orders = {}
  for id = 1, count do
    local items = {}
    for i = 1, math.random(5) do
      items[i] = { sku = "sku-" .. math.random(9999), count = math.random(300),
                   price = math.random(10000) / 100 }
    end
    orders[id] = { id = id * 977, customer = "customer " .. math.random(count), items = items,
                   city = cities[math.random(#cities)], paid = math.random() < 0.8,
                   total = math.random(100000) / 100 }
  end
  return orders
end

-- The text of a module, as input for programs that handle source code.
function common.source_of(module)
  local file = assert(io.open(assert(package.searchpath(module, package.path))))
  local text = file:read("*a")
  file:close()
  return text
end

return common
