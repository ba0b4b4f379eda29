-- SPDX-License-Identifier: GPL-2.0-only
-- A server whose handler waits 30 ms for an upstream, sleeps 10 ms and computes, by its own clock.
-- Usage, in one empty folder:
--   tarantool shop.lua server PORT [COMPUTE_MS]
--   tarantool shop.lua peers PORT CLIENTS
-- The second is the upstream on PORT, and the clients, which call the server over net.box. For each
-- line on its input it prints the server's clock and the seconds spent in each part, as JSON.
local clock, fiber, socket = require("clock"), require("fiber"), require("socket")
local port = tonumber(arg[2])

local function say(line)
  io.stdout:write(line, "\n")
  io.stdout:flush()
end

local function serve(compute_seconds)
  local spent, upstreams = { fetch = 0, pause = 0, compute = 0 }, {}

  local function fetch()
    local upstream = table.remove(upstreams) or assert(socket.tcp_connect("127.0.0.1", port))
    upstream:write("price\n")
    upstream:read("\n") -- FETCH
    table.insert(upstreams, upstream)
  end

  local function pause()
    fiber.sleep(0.01) -- PAUSE
  end

  local function compute()
    local deadline = clock.monotonic() + compute_seconds
    while clock.monotonic() < deadline do end
  end

  rawset(_G, "checkout", function()
    local began = clock.monotonic()
    fetch()
    local fetched = clock.monotonic()
    pause()
    local paused = clock.monotonic()
    compute()
    spent.fetch = spent.fetch + fetched - began
    spent.pause = spent.pause + paused - fetched
    spent.compute = spent.compute + clock.monotonic() - paused
  end)
  rawset(_G, "totals", function() return { clock = clock.monotonic(), spent = spent } end)

  box.cfg({ memtx_memory = 64 * 2 ^ 20, log_level = 1, net_msg_max = 16384 })
  box.schema.user.grant("guest", "super")
  box.cfg({ listen = "unix/:./iproto" })
  say("ready")
end

local function be_peers(clients)
  assert(socket.tcp_server("127.0.0.1", port, function(client)
    while (client:read("\n") or "") ~= "" do
      fiber.sleep(0.03)
      client:write("42\n")
    end
  end))
  local server = require("net.box").connect("unix/:./iproto")
  for _ = 1, clients do
    fiber.create(function()
      fiber.sleep(math.random() * 0.042)
      while true do server:call("checkout") end
    end)
  end
  fiber.sleep(0.2)
  say("ready")
  while socket.iowait(0, "R") and io.read() do
    say(require("json").encode(server:call("totals")))
  end
  os.exit(0)
end

if arg[1] == "server" then serve((tonumber(arg[3]) or 2) / 1000) else be_peers(tonumber(arg[3])) end
