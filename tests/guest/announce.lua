-- SPDX-License-Identifier: GPL-2.0-only
-- Says that the VM is up, and becomes another script. Usage: luajit announce.lua SCRIPT ARGUMENT...
arg[0] = table.remove(arg, 1)
local script = assert(loadfile(arg[0]))
io.stdout:write("ready\n")
io.stdout:flush()
return script()
