-- SPDX-License-Identifier: GPL-2.0-only
-- Takes orders such as "burst 1000" on its input, one to a line, and answers each with "done".
-- The system call that it makes for counting is getppid(), which nothing else here makes.
local ffi = require "ffi"
ffi.cdef [[
int getppid(void), fork(void), wait(int *status), usleep(unsigned time);
int madvise(void *address, size_t size, int advice);
char *mmap(void *address, size_t size, int protection, int flags, int fd, long offset);
int pthread_create(unsigned long *id, void *options, void *start, void *argument);
int pthread_join(unsigned long id, void **result);
void _exit(int status);
]]
local C = ffi.C
local PAGE, READ_WRITE, PRIVATE_ANONYMOUS, NO_HUGE_PAGES = 4096, 3, 0x22, 15
local orders = {}

local function new_pages(count)
	local pages = C.mmap(nil, count * PAGE, READ_WRITE, PRIVATE_ANONYMOUS, -1, 0)
	C.madvise(pages, count * PAGE, NO_HUGE_PAGES)
	return pages
end

function orders.alternate(count)
	for _ = 1, count do
		C.getppid() -- even
		C.getppid() -- odd
	end
end

function orders.burst(count)
	for _ = 1, count do C.getppid() end -- burst
end

function orders.trickle(count)
	for _ = 1, count do
		C.usleep(40000) -- sleep
		C.getppid() -- trickle
	end
end

-- In the trace, the instruction before the store is of the line before it.
function orders.touch(count)
	local pages, sum = new_pages(count), 1
	for offset = 0, (count - 1) * PAGE, PAGE do
		sum = bit.bxor(sum, offset) -- before
		pages[offset] = sum -- touch
	end
end

function orders.spin(milliseconds)
	local stop = os.clock() + milliseconds / 1000
	repeat
		for _ = 1, 1e5 do end -- spin
	until os.clock() > stop
end

function orders.threads(count)
	local id = ffi.new("unsigned long[1]")
	for _ = 1, count do
		assert(C.pthread_create(id, nil, C.getppid, nil) == 0)
		C.pthread_join(id[0], nil)
	end
end

function orders.forks(count)
	for _ = 1, count do
		if C.fork() == 0 then
			orders.burst(77)
			orders.touch(77)
			C._exit(0)
		end
		C.wait(nil)
	end
end

io.stdout:setvbuf("line")
print("done")
for line in io.lines() do
	for order, count in line:gmatch("(%a+) (%d+)") do orders[order](tonumber(count)) end
	print("done")
end
