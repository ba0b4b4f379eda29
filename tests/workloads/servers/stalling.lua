-- SPDX-License-Identifier: GPL-2.0-only
-- Handlers for nginx that keep their worker to themselves, each in its own way. They take
-- ?seconds=N, or ?file=PATH to go on until that file exists.
local ffi = require("ffi")
ffi.cdef("int usleep(unsigned int); int access(const char *, int);")

local stalling = {}

local function now()
  ngx.update_time()
  return ngx.now()
end

local function repeat_until_done(step)
  local file, ends = ngx.var.arg_file, now() + (ngx.var.arg_seconds or math.huge)
  repeat step() until now() >= ends or file and ffi.C.access(file, 0) == 0
end

function stalling.spin()
  repeat_until_done(function() end)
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
    local ends = now() + 0.008
    repeat until now() >= ends
    ngx.sleep(0.002)
  end)
end

return stalling
