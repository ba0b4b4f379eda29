-- SPDX-License-Identifier: GPL-2.0-only
-- Five lines with no branch between them do a division each. Each waits for the one before, so
-- each line has a fifth of the time. Usage: luajit steps.lua SECONDS
local function drive(x)
  for _ = 1, 1e5 do
    x = x / 1.0000001
    x = x / 1.0000002
    x = x / 1.0000003
    x = x / 1.0000004
    x = x / 1.0000005
  end
  return x
end

local deadline = os.clock() + tonumber(arg[1])
while os.clock() < deadline do drive(1.5) end
for line = 6, 10 do print(("truth steps.lua:%d 20.0"):format(line)) end
