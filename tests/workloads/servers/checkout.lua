-- SPDX-License-Identifier: GPL-2.0-only
-- A handler for nginx that waits for an upstream, sleeps 10 ms, computes for 2 ms and answers.
-- It adds up the time of each part by its own clock, which is the truth for -e latency.
local ffi = require("ffi")
ffi.cdef("int clock_gettime(int, long *);")

local MONOTONIC_CLOCK = 1
local time = ffi.new("long[2]")
local function now()
  ffi.C.clock_gettime(MONOTONIC_CLOCK, time)
  return tonumber(time[0]) + tonumber(time[1]) / 1e9
end

-- The parts that are under way count too, up to the moment at which they are told.
local parts = { fetch = 0, pause = 0, compute = 0, answer = 0 }
local under_way = { fetch = 0, pause = 0, compute = 0, answer = 0 }
local function timed(name, part, ...)
  parts[name], under_way[name] = parts[name] - now(), under_way[name] + 1
  part(...)
  parts[name], under_way[name] = parts[name] + now(), under_way[name] - 1
end

local function fetch(port)
  local upstream = ngx.socket.tcp()
  assert(upstream:connect("127.0.0.1", port))
  assert(upstream:send("GET / HTTP/1.1\r\nHost: upstream\r\n\r\n"))
  repeat
    local line = assert(upstream:receive())
  until line == "done"
  upstream:setkeepalive(0, 1000)
end

local function pause()
  ngx.sleep(0.01)
end

local function compute()
  local x, deadline = 0, now() + 0.002
  repeat
    for i = 1, 5000 do x = (x + i) % 1000003 end
  until now() >= deadline
end

local function answer()
  ngx.say("ok")
  ngx.eof()
end

local checkout = {}

function checkout.serve(port)
  timed("fetch", fetch, port)
  timed("pause", pause)
  timed("compute", compute)
  timed("answer", answer)
end

-- For another nginx, which is not profiled.
function checkout.upstream()
  ngx.sleep(0.03)
  ngx.header.content_length = #"done\n"
  ngx.say("done")
end

function checkout.tell()
  local moment = now()
  ngx.say("clock ", moment)
  for name, seconds in pairs(parts) do
    ngx.say(name, " ", seconds + under_way[name] * moment)
  end
end

return checkout
