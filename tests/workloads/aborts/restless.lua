-- SPDX-License-Identifier: GPL-2.0-only
-- For each line "WHAT COUNT" of its input, does that so many times and prints the CPU time taken.
local ffi = require("ffi")
local actions = {}

ffi.cdef([[
  int fork(void);
  int socketpair(int domain, int type, int protocol, int ends[2]);
  int close(int fd);
  long read(int fd, void *to, size_t size);
  long write(int fd, const void *from, size_t size);
]])
local C, ends, byte = ffi.C, ffi.new("int[2]"), ffi.new("char[1]")
local AF_UNIX, SOCK_STREAM = 1, 1

function actions.abort()
  loadstring("local f for _ = 1, 100 do f = function() end end", "@fresh.lua")()
end

function actions.flush()
  jit.flush()
end

function actions.fork_echo()
  C.socketpair(AF_UNIX, SOCK_STREAM, 0, ends)
  if C.fork() == 0 then
    C.close(ends[0])
    while C.read(ends[1], byte, 1) == 1 do
      C.write(ends[1], byte, 1)
    end
    os.exit()
  end
end

function actions.switch()
  C.write(ends[0], byte, 1)
  C.read(ends[0], byte, 1)
end

-- With no side traces allowed, every second round leaves the loop's trace.
local exits = loadstring([[
  local x = 0
  for i = 1, 1000 do
    if i % 2 == 0 then x = x + 1 end
  end
]])

function actions.exit()
  jit.opt.start("maxside=0", "hotexit=255")
  exits()
end

jit.off(true, true)
for line in io.lines() do
  local what, count = line:match("(%S+) (%d+)")
  local began = os.clock()
  for _ = 1, tonumber(count) do
    actions[what]()
  end
  print(os.clock() - began)
  io.flush()
end
