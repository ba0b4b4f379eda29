-- SPDX-License-Identifier: GPL-2.0-only
-- Prints LuaJIT's own names of its builtins, in the order of their ids, and waits for its input.
io.write(table.concat(require("jit.vmdef").ffnames, " ", 0), "\n")
io.flush()
io.read()
