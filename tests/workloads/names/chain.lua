-- SPDX-License-Identifier: GPL-2.0-only
-- Usage: chain.lua MODULE HOW SECONDS [CHUNK_NAME]
-- Puts all the functions of a module on one stack, and stays there for SECONDS of CPU time.
--
-- The module is given add(), to list its functions, and go(), which each of them calls with the name
-- that it should be shown under, or "-" for none. Those names are printed on one line.
--
-- HOW is "file", or "string" to load its text, or "stripped" to load its bytecode. With "+parent"
-- after it, the module's main chunk is on the stack too. Otherwise that has been collected.
jit.off()
local path, how, seconds, chunk_name = arg[1], arg[2], tonumber(arg[3]), arg[4]
local functions, names = {}, {}

local function spin()
  io.stderr:write("names ", table.concat(names, " "), "\n")
  while os.clock() < seconds do
    for _ = 1, 1e4 do end
  end
end

local function go(name)
  names[#names + 1] = name
  local handler = functions[#names + 1] or spin
  pcall(handler)
end

local function add(...)
  for _, each in ipairs({ ... }) do
    functions[#functions + 1] = each
  end
end

local function load_module()
  if how:find("^file") then
    return assert(loadfile(path))
  end
  local file = assert(io.open(path))
  local text = file:read("*a")
  file:close()
  if how:find("^stripped") then
    text = string.dump(assert(loadstring(text)), true)
  end
  return assert(loadstring(text, chunk_name))
end

local function start()
  collectgarbage()
  collectgarbage()
  assert(pcall(functions[1]))
end

if how:find("+parent") then
  load_module()(add, go, start)
else
  package.loaded.chained = load_module()(add, go, function() end)
  start()
end
