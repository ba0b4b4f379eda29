-- SPDX-License-Identifier: GPL-2.0-only
-- A request that holds zones while it waits. Each zone has a function of its own, so a sample's
-- stack says which zones it must have. It runs under nginx, as Tarantool's fibers or as coroutines.
local zone = require("jit.zone")
local sleep = ngx and ngx.sleep or _TARANTOOL and require("fiber").sleep or coroutine.yield

local function burn(rounds)
  local x = 0
  for i = 1, rounds do x = (x + i * 0.5) % 1000003 end
end

local function pause() sleep(0.001 * math.random(4)) end

local function in_none() burn(2e4) pause() end
local function in_db() pause() burn(2e4) end
local function in_render() burn(2e4) end
local function in_auth() pause() burn(2e4) end
local function in_cache() pause() burn(2e4) end

local plugins = { { name = "auth", run = in_auth }, { name = "cache", run = in_cache } }

-- On a busy machine every sleep is over by the next turn. Without the first pauses, requests would
-- then stay in step, and at most moments a zone would have no owner for vmtop to find.
local function serve()
  for _ = 1, math.random(0, 3) do pause() end
  in_none()
  zone("db") in_db() zone()
  for _, plugin in ipairs(plugins) do
    zone(plugin.name) plugin.run() zone()
  end
  zone("render") in_render() zone()
end

if ngx then return { serve = serve } end

local function work() while true do serve() end end
local workers = {}
for i = 1, 40 do
  workers[i] = _TARANTOOL and require("fiber").create(work) or coroutine.wrap(work)
end
print("ready")
io.flush()
while not _TARANTOOL do workers[math.random(#workers)]() end
