-- SPDX-License-Identifier: GPL-2.0-only
-- A VM whose compiler is in one kind of trouble. Usage: luajit troubled.lua TROUBLE [SECONDS]
local trouble, seconds = arg[1], tonumber(arg[2]) or 5

local function loops(count, rounds)
  local list = {}
  for n = 1, count do
    list[n] = assert(loadstring(
      ("local x = 0 for i = 1, %d do x = (x + i * %d) %% 1000003 end return x"):format(rounds, n),
      "=loop" .. n))
  end
  return list
end

local function run(list, between)
  while os.clock() < seconds do
    for n = 1, #list do
      list[n]()
      if between then between() end
    end
  end
end
jit.off(run)

if trouble == "off" then
  jit.off()
  run(loops(1, 1e5))
elseif trouble == "traces" then
  jit.opt.start("maxtrace=20")
  run(loops(50, 2e4))
elseif trouble == "code" then
  jit.opt.start("sizemcode=16", "maxmcode=32")
  run(loops(400, 5e3))
elseif trouble == "memory" then
  -- The address space may grow by 32 MiB, and an area of machine code takes 64.
  local ffi = require("ffi")
  ffi.cdef "int prlimit64(int pid, int resource, const uint64_t *new, uint64_t *old);"
  local RLIMIT_AS, limit = 9, io.open("/proc/self/statm"):read("*n") * 4096 + 2^25
  assert(ffi.C.prlimit64(0, RLIMIT_AS, ffi.new("uint64_t[2]", limit, limit), nil) == 0)
  jit.flush()
  jit.opt.start("sizemcode=65536", "maxmcode=65536")
  run(loops(1, 1e5))
elseif trouble == "reuse" then
  -- Trace 1 is each of the two loops in turn, and the first runs three times as long.
  jit.flush()
  run({ loops(1, 6e6)[1], loops(2, 2e6)[2] }, jit.flush)
elseif trouble == "crowded" then
  -- More hot functions and traces than vmtop keeps facts on, and no flush.
  jit.opt.start("maxtrace=4000", "maxmcode=4096")
  local list = loops(1200, 2e4)
  for n = 1, #list, 2 do jit.off(list[n]) end
  run(list)
end
