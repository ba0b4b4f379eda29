-- SPDX-License-Identifier: GPL-2.0-only
-- Calls the functions of module.c, each under an alias.
-- Usage: luajit functions.lua FOLDER_OF_MODULE SECONDS_EACH
local run = dofile((arg[0]:gsub("functions.lua$", "rounds.lua")))
package.cpath = arg[1] .. "/?.so"
local codec = require("codec")
jit.off()

-- These holders must lose to the author's own.
rawset(_G, "a_global", codec.checksum)
package.loaded.aliases = { a_field = codec.checksum }

local function calling(callback) return function() callback() end end
local unheld, other_unheld = codec.bind(), codec.bind()

run({
  encode = calling(codec.encode),
  decode = calling(codec.decode),
  instance = calling(codec.new().decode),
  draw = calling(codec.draw),
  move = calling(codec.move),
  aliased = calling(codec.checksum),
  method = calling(codec.stream().close),
  file = calling(codec.file.open),
  socket = calling(codec.socket.open),
  unheld = function() unheld() end,
  other_unheld = function() other_unheld() end,
}, tonumber(arg[2]))
