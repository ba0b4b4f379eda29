-- SPDX-License-Identifier: GPL-2.0-only
-- Keeps the VM in one state. Usage: luajit states.lua N|I|C|G|J [SECONDS]
local state, seconds = arg[1], tonumber(arg[2]) or 5

local function arithmetic(n)
  local x = 0
  for i = 1, n do x = (x + i * 0.5) % 1000003 end
  return x
end

local steps = {}

function steps.N()
  return function() arithmetic(2e6) end
end

function steps.I()
  jit.off()
  return function() arithmetic(2e5) end
end

function steps.C()
  local text = ("ab"):rep(2e5)
  return function() text:find("[cd]+e") end
end

function steps.G()
  local heap = {}
  for i = 1, 3e5 do heap[i] = { i } end
  return function() collectgarbage(); return heap end
end

function steps.J()
  jit.opt.start("hotloop=1")
  local body = ("x = x * 1.0001 + t[i % 8 + 1] "):rep(300)
  local loop = assert(load("local t, x = ..., 0 for i = 1, 5 do " .. body .. " end return x"))
  local numbers = { 1, 2, 3, 4, 5, 6, 7, 8 }
  return function() jit.flush(); loop(numbers) end
end

local step = assert(steps[state], "state must be one of N I C G J")()
while os.clock() < seconds do step() end
