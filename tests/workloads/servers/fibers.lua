-- SPDX-License-Identifier: GPL-2.0-only
-- Two fibers work on a space while others wait. Prints each one's true share of their CPU time.
-- Usage: tarantool fibers.lua SECONDS, in an empty folder. With 0 it idles for ever.
local clock, fiber = require("clock"), require("fiber")
local seconds = tonumber(arg[1])

box.cfg({ wal_mode = "none", memtx_memory = 64 * 2 ^ 20, log_level = 1 })
local accounts = box.schema.space.create("accounts")
accounts:create_index("id")
for id = 1, 1000 do accounts:insert({ id, 0 }) end

local jobs, done, spent = fiber.channel(), fiber.channel(2), { deposit = 0, audit = 0 }

local function await_job()
  jobs:get() -- JOB
end
for _ = 1, 25 do fiber.create(function() await_job() end) end

local function deposit()
  for id = 1, 1000 do accounts:update(id, { { "+", 2, 1 } }) end
end

local function audit()
  local sum = 0
  for _, account in accounts:pairs() do sum = sum + account[2] end
  return sum
end

local function is_done() return spent.deposit + spent.audit >= seconds end

-- A transaction keeps the other fiber out of this one's time.
fiber.create(function()
  while not is_done() do
    box.begin()
    local start = clock.thread()
    deposit()
    spent.deposit = spent.deposit + clock.thread() - start
    box.commit()
    fiber.yield()
  end
  done:put(true)
end)

fiber.create(function()
  while not is_done() do
    local start = clock.thread()
    audit()
    spent.audit = spent.audit + clock.thread() - start
    fiber.yield()
  end
  done:put(true)
end)

io.stdout:write("ready\n")
io.stdout:flush()
done:get()
done:get()
if seconds == 0 then fiber.sleep(1e6) end
for name, time in pairs(spent) do
  io.stdout:write(("truth %s %.1f\n"):format(name, 100 * time / (spent.deposit + spent.audit)))
end
io.stdout:flush()
os.exit(0)
