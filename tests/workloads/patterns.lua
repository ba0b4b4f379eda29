-- SPDX-License-Identifier: GPL-2.0-only
-- Three calls of one builtin. The second backtracks, and takes nearly all of the time.
local text = string.rep("ab", 500)

local function scan()
	text:find("%d")
	text:find("[ab]*c")
	text:find("%s")
end

local stop = os.clock() + tonumber(arg[1])
while os.clock() < stop do
	scan()
end
