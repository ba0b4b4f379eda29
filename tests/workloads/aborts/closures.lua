-- SPDX-License-Identifier: GPL-2.0-only
local kept
for i = 1, 3000 do
  kept = function() return i end
end
print(kept and "finished")
