-- SPDX-License-Identifier: GPL-2.0-only
-- For Neovim: works for 10 ms five times a second, and runs the Lua in a file whenever that appears.
local path = ...
require("ffi").cdef("int usleep(unsigned int);")

local function tick()
  local ends = vim.loop.hrtime() + 10e6
  repeat until vim.loop.hrtime() >= ends
  local file = io.open(path)
  local order = file and file:read("*a") or ""
  if file then file:close() end
  if order ~= "" then
    os.remove(path)
    assert(load(order))()
  end
  vim.defer_fn(tick, 200)
end
tick()
