-- SPDX-License-Identifier: GPL-2.0-only
-- Runs tasks in turn, and prints each one's share of the CPU time by the process's own clock.
-- A workload's arguments are the number of seconds and, for tasks drawn by lot, `at-random`.
local function measure(tasks)
  local spent, total = {}, 0
  local deadline = os.clock() + (tonumber(arg[1]) or 5)
  local is_random = arg[2] == "at-random"
  local before = os.clock()
  while before < deadline do
    for turn = 1, #tasks / 2 do
      local i = 2 * (is_random and math.random(#tasks / 2) or turn) - 1
      local name = tasks[i]
      assert(pcall(tasks[i + 1]))
      local now = os.clock()
      spent[name], total = (spent[name] or 0) + now - before, total + now - before
      before = now
    end
  end
  for name, time in pairs(spent) do print(("truth %s %.1f"):format(name, 100 * time / total)) end
end

return measure
