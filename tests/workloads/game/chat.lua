-- SPDX-License-Identifier: GPL-2.0-only
-- Pattern matching, which runs in C.
local zone = require("jit.zone")
local chat = { sent = 0 }

local banter = ("regroup at the north gate, and somebody bring potions "):rep(8)

local function strip_links(text)
  local stripped = text:gsub("[%w ]-%w+://%S+", "[link]")
  return stripped
end

local function encode_packet(sender, text)
  return string.format("%04x%s:%q", #text, sender.name, text)
end

function chat.relay(world, messages)
  for i = 1, messages do
    zone("chat filter")
    local text = strip_links(banter:sub(i, i + 80))
    zone()
    chat.sent = chat.sent + #encode_packet(world.units[i], text)
  end
end

return chat
