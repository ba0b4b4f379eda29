-- SPDX-License-Identifier: GPL-2.0-only
-- Coroutines that switch every few dozen machine instructions, for tests/unit/test_polled.c.
-- Prints each one's address, and the lines of the functions that lead to it, and then stops itself.
local ffi = require("ffi")
ffi.cdef("int raise(int signal);")
jit.off()
local SIGUSR1, POOL_SIZE = 10, 500
local create, resume, yield = coroutine.create, coroutine.resume, coroutine.yield

local function announce(thread, ...)
  local lines = {}
  for i, f in ipairs({ ... }) do lines[i] = debug.getinfo(f, "S").linedefined end
  io.write(("%p %s\n"):format(thread, table.concat(lines, " ")))
end

local function wrapped_body()
  local x = yield(coroutine.running())
  while true do x = yield(x) end
end
local wrapped = coroutine.wrap(wrapped_body)
local function call_wrapped() local x = wrapped(1) return x end

local function inner_body() while true do yield() end end
local inner = create(inner_body)
local function outer_body() while true do resume(inner) yield() end end
local outer = create(outer_body)
local function call_outer() local ok = resume(outer) return ok end

-- None of these runs twice during one poll.
local function pooled_body() while true do yield() end end
local pool = {}
local function call_pooled(i) local ok = resume(pool[i]) return ok end

announce(wrapped(), call_wrapped, wrapped_body)
announce(outer, call_outer, outer_body)
announce(inner, call_outer, outer_body, inner_body)
for i = 1, POOL_SIZE do
  pool[i] = create(pooled_body)
  resume(pool[i])
  announce(pool[i], call_pooled, pooled_body)
end
io.flush()

ffi.C.raise(SIGUSR1)
while true do
  for i = 1, POOL_SIZE do
    call_wrapped()
    call_outer()
    call_pooled(i)
  end
end
