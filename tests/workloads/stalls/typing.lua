-- SPDX-License-Identifier: GPL-2.0-only
-- A Neovim plugin that maps two keys. The slow one runs a formatter three times, and waits for it.
local clock = dofile((debug.getinfo(1).source:sub(2):gsub("typing.lua$", "clock.lua")))

local function reformat()
  for _ = 1, 3 do
    os.execute("sleep 0.05")
  end
end

local function on_key(key)
  local began = clock.now()
  clock.work(4)
  if key == "s" then reformat() end -- REFORMAT
  local log = io.open("keys.log", "a")
  log:write(key, " ", clock.now() - began, "\n")
  log:close()
end

for _, key in ipairs({ "f", "s" }) do
  vim.keymap.set("n", key, function()
    on_key(key)
  end, { nowait = true })
end
io.open("keys.log", "w"):close()
