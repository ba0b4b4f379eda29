-- SPDX-License-Identifier: GPL-2.0-only
-- Three forks each call work() 100 times at once, and end without closing their VM.
jit.off()
local ffi = require("ffi")
ffi.cdef("int fork(void); int wait(int *); void _exit(int);")
local function work() end

for _ = 1, 3 do
  if ffi.C.fork() == 0 then
    for _ = 1, 100 do work() end
    ffi.C._exit(0)
  end
end
for _ = 1, 3 do ffi.C.wait(nil) end
