-- SPDX-License-Identifier: GPL-2.0-only
-- For each number on its input, makes that many calls and tables and then answers.
-- Usage: luajit on_request.lua [jit]
if not arg[1] then jit.off() end
local kept
local function work(i) kept = { i } end
io.stdout:setvbuf("line")
io.write("ready\n")
for line in io.lines() do
  for i = 1, tonumber(line) do work(i) end
  io.write("done\n")
end
