-- SPDX-License-Identifier: GPL-2.0-only
-- An API gateway for nginx: each route runs a chain of plugins, and yields after each one.
-- All workers add their CPU time to the shared dictionary "spent", by plugin and by route.
local ffi = require("ffi")
ffi.cdef("int clock_gettime(int, long *);")

local THREAD_CPU_CLOCK = 3
local time = ffi.new("long[2]")
local function cpu_seconds()
  ffi.C.clock_gettime(THREAD_CPU_CLOCK, time)
  return tonumber(time[0]) + tonumber(time[1]) / 1e9
end

local plugins = { "auth", "cache", "limit", "log" }
local rounds = {
  ["/orders"] = { auth = 300007, cache = 250007, limit = 150001, log = 80021 },
  ["/health"] = { auth = 100003, cache = 50021, limit = 50021, log = 20011 },
}
local gateway = {}

function gateway.serve()
  local route = ngx.var.uri
  for _, name in ipairs(plugins) do
    local plugin, start = require("plugins." .. name .. ".handler"), cpu_seconds()
    plugin.access(rounds[route][name])
    local used = cpu_seconds() - start
    ngx.shared.spent:incr(name, used, 0)
    ngx.shared.spent:incr(route, used, 0)
    ngx.sleep(0.001)
  end
  ngx.say("ok")
end

function gateway.hang()
  ngx.shared.spent:set("stuck", ngx.worker.pid())
  local x = 0
  while x >= 0 do x = (x + 1.5) % 1000003 end -- SPIN
end

function gateway.tell()
  for _, key in ipairs(ngx.shared.spent:get_keys()) do
    ngx.say(key, " ", ngx.shared.spent:get(key))
  end
end

return gateway
