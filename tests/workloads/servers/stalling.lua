-- SPDX-License-Identifier: GPL-2.0-only
-- Handlers for nginx that keep their worker to themselves, each in its own way. They take
-- ?seconds=N, or ?file=PATH to go on until that file exists.
local ffi = require("ffi")
ffi.cdef([[
  int usleep(unsigned int);
  int access(const char *, int);
  int clock_gettime(int, long *);
]])

local stalling = {}

local time, CLOCK_MONOTONIC = ffi.new("long[2]"), 1
local function now()
  ffi.C.clock_gettime(CLOCK_MONOTONIC, time)
  return tonumber(time[0]) + tonumber(time[1]) / 1e9
end

local function repeat_until_done(step)
  local file, ends = ngx.var.arg_file, now() + (ngx.var.arg_seconds or math.huge)
  repeat step() until now() >= ends or file and ffi.C.access(file, 0) == 0
end

local function compute(seconds)
  local ends = now() + seconds
  repeat until now() >= ends
end

-- Even a worker that spins sleeps for a moment now and then, as when it writes to its log.
function stalling.spin()
  repeat_until_done(function()
    compute(0.1)
    ffi.C.usleep(1)
  end)
end

function stalling.nap()
  repeat_until_done(function() ffi.C.usleep(2000) end)
end

-- One system call. The file is a FIFO, which cannot be opened until it has a writer.
function stalling.block()
  if ngx.var.arg_file then
    io.open(ngx.var.arg_file):close()
  else
    ffi.C.usleep(ngx.var.arg_seconds * 1e6)
  end
end

-- This one is healthy: it works most of the time, but lets others in every few milliseconds.
function stalling.share()
  repeat_until_done(function()
    compute(0.008)
    ngx.sleep(0.002)
  end)
end

return stalling
