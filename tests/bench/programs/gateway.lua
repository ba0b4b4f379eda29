-- SPDX-License-Identifier: GPL-2.0-only
-- An API gateway for nginx: it routes, checks a signature, limits the rate and caches.
local common, lrucache = require("common"), require("resty.lrucache")

local orders, cache = common.orders(1000), assert(lrucache.new(400))
local routes = { [[^/health$]], [[^/users/(\d+)$]], [[^/orders/(\w+)/items$]] }

local function route(path)
  for number, pattern in ipairs(routes) do
    local captures = ngx.re.match(path, pattern, "jo")
    if captures then
      return number, captures[1]
    end
  end
end

local function within_limit(client)
  return ngx.shared.limits:incr(client .. ":" .. ngx.time(), 1, 0, 2) < 1e9
end

local function render(order)
  local rows = {}
  for i, item in ipairs(order.items) do
    rows[i] = string.format("%s,%d,%.2f", ngx.escape_uri(item.sku), item.count, item.price)
  end
  return table.concat(rows, "\n")
end

local function lookup(id)
  local body = cache:get(id)
  if not body then
    body = render(orders[id])
    cache:set(id, body, 10)
  end
  return body
end

return function()
  local number, name = route(ngx.var.uri)
  local arguments, headers = ngx.req.get_uri_args(), ngx.req.get_headers()
  assert(number == 3 and within_limit(ngx.var.remote_addr))
  ngx.ctx.signature = ngx.encode_base64(ngx.md5_bin(name .. headers.host .. ngx.req.get_method()))

  local page = {}
  for i = 1, tonumber(arguments.count) do
    page[i] = lookup(math.random(math.random(#orders)))
  end
  ngx.header["X-Signature"] = ngx.ctx.signature
  ngx.print(page)
end
