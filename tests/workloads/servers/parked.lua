-- SPDX-License-Identifier: GPL-2.0-only
-- Handlers for nginx that park a request for good, each in another way. The path names the handler.
-- The variable $silent is the port of a server that accepts connections and never answers,
-- and $full that of one that does not even accept them.
local semaphore = require("ngx.semaphore")

local FOR_GOOD = 1000
local spawn, wait = ngx.thread.spawn, ngx.thread.wait
local parked = {}

local function nap()
  ngx.sleep(FOR_GOOD)
end

local function query()
  local server = ngx.socket.tcp()
  server:settimeout(1000 * FOR_GOOD)
  assert(server:connect("127.0.0.1", ngx.var.silent))
  server:receive() -- QUERY
end

local function blink()
  ngx.sleep(0.001)
end

function parked.sleeps() nap() end

function parked.receives() query() end

function parked.connects()
  ngx.socket.tcp():connect("127.0.0.1", ngx.var.full)
end

function parked.takes_turns()
  semaphore.new():wait(FOR_GOOD)
end

function parked.reads_body()
  ngx.req.read_body()
end

function parked.waits_for_thread()
  wait(spawn(query))
end

-- The thread that naps is not what the request waits for.
function parked.waits_for_one()
  spawn(nap)
  spawn(blink)
  wait(spawn(query))
end

function parked.waits_for_either()
  wait(spawn(query), spawn(nap))
end

-- The thread that lost the race is still marked as waited for.
function parked.has_waited()
  wait(spawn(query), spawn(blink))
  nap()
end

function parked.leaves_thread()
  ngx.on_abort(nap)
  spawn(query)
end

local function rows()
  coroutine.yield()
  query()
end

-- Of its coroutines, one is idle, one has ended and one was never resumed.
function parked.iterates()
  coroutine.wrap(rows)()
  coroutine.wrap(blink)()
  coroutine.create(nap)
  local next_row = coroutine.wrap(rows)
  next_row()
  next_row()
end

-- It has more coroutines in a row than a stack can show.
function parked.nests(depth)
  if depth == 15 then
    nap()
  else
    local inner = coroutine.wrap(parked.nests)
    inner((depth or 0) + 1)
  end
end

function parked.captures()
  ngx.location.capture("/lua/returns")
  ngx.location.capture("/lua/waits_for_thread")
end

function parked.captures_proxy()
  ngx.location.capture_multi({ { "/lua/returns" }, { "/proxy" } })
end

function parked.returns()
  ngx.say("ok")
end

-- It takes more turns of the event loop than any other needs to reach its place.
function parked.settles()
  for _ = 1, 30 do blink() end
end

function parked.floods()
  ngx.print(("x"):rep(2 ^ 24))
end

function parked.spins()
  spawn(nap)
  local x = 0
  while x >= 0 do x = (x + 1.5) % 1000003 end
end

-- Of its timers, one runs for good, one has ended and one is pending.
function parked.starts_timers()
  ngx.timer.at(0, nap)
  ngx.timer.at(0, blink)
  ngx.timer.at(FOR_GOOD, query)
end

function parked.starts_spinning_timer()
  ngx.timer.at(0, parked.spins)
end

function parked.serve()
  parked[ngx.var.uri:match("[%w_]+$")]()
end

return parked
