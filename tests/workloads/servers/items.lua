-- SPDX-License-Identifier: GPL-2.0-only
-- For wrk: asks for another item each time, so that hardly any path comes twice.
function request()
  return wrk.format("GET", "/item/" .. math.random(1e6))
end

-- In milliseconds, before each request. It leaves the CPUs to other tests.
function delay()
  return 3
end
