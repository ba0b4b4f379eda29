-- SPDX-License-Identifier: GPL-2.0-only
-- Spends its time in builtins that no library has a field for, after emptying the libraries.
-- Usage: luajit builtins.lua SECONDS_EACH
local run = dofile((arg[0]:gsub("builtins.lua$", "rounds.lua")))
local ffi, new_table = require("ffi"), require("table.new")
jit.off()

local text, path, seconds = ("x"):rep(20000), arg[0], tonumber(arg[1])
local file, gmatch, lines, upper = assert(io.open(path)), text.gmatch, io.lines, text.upper
local read, seek, loader = file.read, file.seek, package.loaders[1]
local number = ffi.new("int64_t", 1)
local yield = coroutine.yield
local resume = coroutine.wrap(function()
  while true do
    for _ = 1, 10000 do end
    yield()
  end
end)

local function calling(callback, ...)
  local first, second = ...
  return function() for _ = 1, 50 do callback(first, second) end end
end

local cases = {
  wrapped = function() for _ in resume do end end,
  matches = function() for _ in gmatch(text, "y") do end end,
  lines = function() for _ in lines(path) do end end,
  method = function() seek(file, "set") for _ = 1, 500 do read(file, 1) end end,
  metamethod = function() for _ = 1, 500 do local _ = number + number end end,
  preloaded = calling(new_table, 1000, 0),
  removed = calling(upper, text),
  loader = calling(loader, "absent"),
}

for _, library in ipairs({ string, table, coroutine, ffi, package.loaded }) do
  for key in pairs(library) do library[key] = nil end
end
run(cases, seconds)
os.exit(0)
