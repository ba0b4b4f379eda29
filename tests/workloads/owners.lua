-- SPDX-License-Identifier: GPL-2.0-only
-- Scenes for tests/unit/test_zones.c, in which zones are held across yields. At each expect() the
-- scene prints the zones that are the running coroutine's own, and stops for the test to sample it.
-- Usage: luajit owners.lua SCENE
local ffi = require("ffi")
ffi.cdef("int raise(int);")
local zone = require("jit.zone")
local yield, SIGUSR1 = coroutine.yield, 10
local scenes, threads = {}, {}
jit.off()

local function expect(zones)
  io.write("zones ", zones, "\n")
  io.flush()
  ffi.C.raise(SIGUSR1)
end

-- Runs a function up to its first yield, and returns what resumes it.
local function start(body, ...)
  local resume = coroutine.wrap(body)
  threads[#threads + 1] = resume
  resume(...)
  return resume
end

local function bystander(zones) start(function() expect(zones or "") end) end

-- The first sample is not of the owner, which has never been seen to run.
function scenes.held()
  local owner = start(function()
    zone("db") yield() expect("db") zone()
    expect("")
  end)
  bystander()
  expect("")
  owner()
end

-- The first to close a zone takes the second's name off the VM's stack, and leaves its own there.
function scenes.out_of_order()
  local first = start(function() zone("db") yield() expect("db") zone() expect("") end)
  local second = start(function() zone("cache") yield() expect("cache") zone() end)
  first()
  second()
end

function scenes.nested()
  local function query()
    zone("db") zone(7) yield() expect("request/db/7") zone() expect("request/db") zone()
  end
  local function request()
    zone("request") pcall(query)
    zone("render") expect("request/render") zone()
    zone()
  end
  local first, second = start(request), start(request)
  for _ = 1, 40 do start(request) end
  bystander()
  first()
  second()
end

function scenes.around_a_resume()
  local owner = start(function()
    while true do zone("db") yield() expect("frame/db") zone() end
  end)
  for _ = 1, 2 do
    zone("frame") owner() bystander("frame") zone()
    zone("draw") expect("draw") zone()
  end
end

local tracing = { enabled = true }
function tracing.enter(name) if tracing.enabled then zone(name) end end
function tracing.leave() if tracing.enabled then zone() end end
function tracing:span(kind) return self.enter and tracing.enter("span:" .. kind) end
package.loaded.tracing = tracing

function scenes.helpers()
  local function open_database() zone("db") end
  local owners = {
    start(function() open_database() yield() expect("db") zone() expect("") end),
    start(function()
      local module = require("tracing")
      module.enter("cache") yield() expect("cache") module.leave() expect("")
    end),
    start(function() tracing:span("dns") yield() expect("span:dns") tracing.leave() end),
  }
  bystander()
  for i = #owners, 1, -1 do owners[i]() end
end

function scenes.variables()
  local function within(name, body)
    zone(name) body() zone()
  end
  local function run(plugin)
    zone(plugin.name) yield() expect(plugin.name) zone()
  end
  local function serve(user)
    zone("user:" .. user) yield() expect("user:" .. user) zone()
  end
  local owners = {
    start(within, "db", function() yield() expect("db") end),
    start(within, "cache", function() yield() expect("cache") end),
    start(run, { name = "auth" }), start(run, { name = "limit" }),
    start(serve, 1), start(serve, 2),
  }
  bystander()
  for _, owner in ipairs(owners) do owner() end
end

-- Only the VM's stack has such a name, so it is known only while no other may be meant.
function scenes.results()
  local function serve(name, expected)
    zone(name:upper()) yield() expect(expected) zone()
  end
  local function lookup(key, expected)
    zone("key:" .. key:upper()) yield() expect(expected) zone()
  end
  local alone = start(serve, "db", "DB")
  bystander()
  alone()
  local first = start(serve, "db", "(unnamed)")
  start(serve, "cache")
  first()
  first = start(lookup, "a", "key:*")
  start(lookup, "b")
  first()
end

function scenes.branches()
  local function handle(is_traced, fails)
    if is_traced then zone("traced") end
    zone("db")
    yield()
    if fails then zone() error("failed") end
    for _, key in pairs({ 1 }) do
      if key == 2 then zone() return end
      expect("traced/db")
    end
    zone()
    if is_traced then zone() end
    expect("")
  end
  local first = start(handle, true)
  start(handle, true)
  first()
end

-- Nothing on any stack shows who opened these.
function scenes.no_owner()
  local hooks = { function(name) zone(name) end }
  hooks[1]("server")
  expect("server")
  local owner = start(function()
    zone("db") yield()
    hooks[1]("parse") expect("server/db/parse") zone()
    zone()
  end)
  bystander("server")
  owner()
end

function scenes.stripped()
  local code = string.dump(loadstring([[
    local zone, expect, name = require("jit.zone"), ...
    zone(name) zone("inner") coroutine.yield() expect(name .. "/inner") zone() zone()]]), true)
  local first = start(loadstring(code), expect, "db")
  start(loadstring(code), expect, "cache")
  bystander()
  first()
end

scenes[arg[1]]()
expect("end")
