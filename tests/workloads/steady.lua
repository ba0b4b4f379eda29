-- SPDX-License-Identifier: GPL-2.0-only
-- A program that LuaJIT's own profiler reads correctly, to compare layouts with.
-- Each loop is one line. Usage: luajit -joff steady.lua [SECONDS]
local zone = require("jit.zone")

local function sum(n)
	local x = 0
	for i = 1, n do x = (x + i * 0.5) % 1000003 end
	return x
end

local function pack()
	return sum(50021) + 1
end

local function parse()
	local x = 0
	for i = 1, 20011 do x = (x + i * 0.5) % 1000003 end
	return x
end

local function reply()
	zone("output")
	pack()
	zone()
end

local function read()
	zone("input")
	parse()
	zone()
end

local function serve(seconds)
	while os.clock() < seconds do
		read()
		reply()
	end
end

serve(tonumber(arg[1]) or 5)
