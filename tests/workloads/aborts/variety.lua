-- SPDX-License-Identifier: GPL-2.0-only
-- Aborts traces in as many ways as it can, and flushes them in all three, within some 50 ms.
local witness = dofile(debug.getinfo(1, "S").source:match("^@(.*/)") .. "witness.lua")
local ffi = require("ffi")
local kept

local function makes_closures()
  for i = 1, 3000 do
    kept = function() return i end -- closure
  end
end

local function uses_an_uncompiled_variant()
  for _ = 1, 1000 do
    kept = ffi.typeof("int") -- variant
  end
end

local function aborts_under_two_builtins()
  for _ = 1, 1000 do
    kept = pcall(ffi.typeof, "int")
  end
end

local function aborts_in_a_metamethod()
  local object = setmetatable({}, { __add = math.floor })
  local function add(value) return value + 1 end
  for _ = 1, 500 do
    kept = pcall(add, object)
  end
end

local function raises_errors()
  local function fail(value) return value + 1 end
  for _ = 1, 500 do
    pcall(fail, {})
  end
end

-- Nothing is thrown here: calling a hook marks the trace as aborted.
local function runs_a_hook()
  debug.sethook(function() end, "l")
  for i = 1, 2000 do
    kept = i % 3
  end
  debug.sethook()
end

local function aborts_side_traces()
  for i = 1, 2000 do
    if i > 200 and i % 2 == 0 then
      kept = function() end
    end
  end
end

local function aborts_after_a_stitch()
  for _ = 1, 1000 do
    kept = os.clock()
    kept = ffi.typeof("int")
  end
end

local function recurses(n)
  return n < 2 and 1 or recurses(n - 1) + recurses(n - 2)
end

local function aborts_in_a_coroutine()
  coroutine.wrap(function()
    for _ = 1, 500 do
      kept = function() end
    end
  end)()
end

local function runs_code_that_is_freed()
  for chunk = 1, 5 do
    loadstring(("\n"):rep(100 * chunk) .. "local f for _ = 1, 200 do f = function() end end",
      "@freed" .. chunk .. ".lua")()
    collectgarbage()
  end
end

local function compiles_loops(count)
  local loops = {}
  for i = 1, count do
    loops[i] = loadstring("local x = 0 for i = 1, 200 do x = x + math.sin(i) * math.cos(x) end")
    loops[i]()
  end
end

-- Loops share their hot counts by chance, and a penalty would delay the next. This resets them.
local function run(scenario, ...)
  jit.off()
  jit.on()
  scenario(...)
end

run(makes_closures)
run(uses_an_uncompiled_variant)
run(aborts_under_two_builtins)
run(aborts_in_a_metamethod)
run(raises_errors)
run(runs_a_hook)
run(aborts_side_traces)
run(aborts_after_a_stitch)
run(recurses, 18)
run(aborts_in_a_coroutine)
run(runs_code_that_is_freed)
for _ = 1, 163 do
  jit.flush()
end
jit.opt.start("sizemcode=4", "maxmcode=4")
run(compiles_loops, 60)
jit.opt.start("sizemcode=64", "maxmcode=512", "maxtrace=5")
run(compiles_loops, 300)
witness.testify(function(text) io.stderr:write(text) end)
