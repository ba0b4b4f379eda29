-- SPDX-License-Identifier: GPL-2.0-only
-- Returns a function that runs cases in turn, each below a chunk that has the case's name.
local clock, load, pairs = os.clock, load, pairs

return function(cases, seconds)
  local runners = {}
  for name in pairs(cases) do
    runners[name] = load("local case, clock, stop = ... repeat case() until clock() > stop",
                         "=" .. name)
  end
  for _ = 1, 4 do
    for name, case in pairs(cases) do runners[name](case, clock, clock() + seconds / 4) end
  end
end
