-- SPDX-License-Identifier: GPL-2.0-only
-- Memory of every type, held in every way. It prints the bytes that the VM says each part took,
-- then "ready", and waits for its input to end.
local ffi = require("ffi")
local app = { deep = { er = {} } }
package.loaded.app = app
collectgarbage("stop")
jit.off()

local function part(name, build)
  local before = collectgarbage("count")
  build()
  io.write("part ", name, " ", (collectgarbage("count") - before) * 1024, "\n")
end

local function tables(count)
  local list = {}
  for i = 1, count do list[i] = { i, id = i } end
  return list
end

part("sessions", function() app.deep.er.sessions = tables(20000) end)
part("global", function() everywhere = tables(3000) end)
part("registry", function() debug.getregistry().kept = tables(3100) end)
part("metatable", function() app.object = setmetatable({}, { __index = tables(3200) }) end)
part("key", function() app.set = { [tables(3300)] = true } end)
part("odd", function() app["a \"b\"\27[2J\255"] = { [1.5] = { ["end"] = tables(3400) } } end)
part("upvalue", function()
  local cache = tables(3500)
  function app.lookup(key) return cache[key] end
end)
part("local", function()
  app.worker = coroutine.create(function(...)
    local backlog = tables(3600)
    pcall(function() coroutine.yield() end)
    return backlog, ...
  end)
  coroutine.resume(app.worker, 1, 2)
end)
part("list", function()
  for i = 1, 5000 do app.queue = { next = app.queue, value = i } end
end)
part("tree", function()
  local function grow(depth) return depth > 0 and { left = grow(depth - 1), right = grow(depth - 1) } end
  app.index = grow(12)
end)
part("closures", function()
  app.callbacks = {}
  for i = 1, 4000 do app.callbacks[i] = function() return i end end
end)

ffi.cdef("typedef struct { double x, y, z; } point;")
local point, bytes = ffi.typeof("point"), ffi.typeof("char[?]")
local aligned = ffi.typeof("struct __attribute__((aligned(64))) { int n; }")
part("cdata", function()
  app.points = {}
  for i = 1, 3000, 3 do
    app.points[i], app.points[i + 1], app.points[i + 2] = point(), bytes(i), aligned()
  end
end)

-- A nearer weak reference must not hold, and what has only weak ones is garbage.
weak_values = setmetatable({ app.deep.er.sessions }, { __mode = "v" })
weak_keys = setmetatable({ [app.deep.er.sessions] = 1 }, { __mode = "k" })
part("weak", function() weak_values.only = tables(9000) end)

app.blob = ("x"):rep(1000000)
app.words = {}
for i = 1, 5000 do app.words[i], _ = "word " .. i, "dropped " .. i end
app.proxies = {}
for i = 1, 100 do app.proxies[i] = newproxy(true) end
local has_buffers, buffer = pcall(require, "string.buffer")
if has_buffers then app.buffer = buffer.new():put(app.blob):put("y") end

jit.on()
for i = 1, 40 do
  app[i] = loadstring("local n = 0 for i = 1, 500 do n = n + i % " .. i .. " end return n")
  app[i]()
end
jit.off()

local mine = tables(3700)
io.write("buffers ", tostring(has_buffers), "\n")
io.write("ready ", collectgarbage("count") * 1024, "\n")
io.flush()
io.read()
os.exit(mine and 0)
