-- SPDX-License-Identifier: GPL-2.0-only
-- Makes objects of a derived class of Penlight's. Usage: luajit classes.lua SECONDS
-- Right: every trace aborts in call_ctor, which creates the closure `super` at class.lua:31.
local class = require("pl.class")
local seconds = tonumber(arg[1])

local Shape = class()
function Shape:_init(size)
  self.size = size
end

local Square = class(Shape)
function Square:_init(size)
  self:super(size)
end

local function make_squares()
  for size = 1, 1e5 do
    Square(size)
  end
end

while os.clock() < seconds do
  make_squares()
end
