-- SPDX-License-Identifier: GPL-2.0-only
-- writes.lua io|ffi [attached]: makes 3,000 writes on one line and 1,000 on another.
-- If it is attached to, it waits for a line of input before the writes, and for the input's end after.
local ffi = require "ffi"
ffi.cdef "long write(int fd, const void *data, size_t size); int fileno(void *file);"

local sink = assert(io.open("/dev/null", "w"))
local fd = ffi.C.fileno(sink)
sink:setvbuf("no")

if arg[2] then io.read() end
if arg[1] == "io" then
	for _ = 1, 3000 do sink:write("x") end -- io 3000
	for _ = 1, 1000 do sink:write("y") end -- io 1000
else
	for _ = 1, 3000 do ffi.C.write(fd, "x", 1) end -- ffi 3000
	for _ = 1, 1000 do ffi.C.write(fd, "y", 1) end -- ffi 1000
end
if arg[2] then io.read() end
