# SPDX-License-Identifier: GPL-2.0-only
"""A compiled test is charged to its own line, not to the way that it never takes."""
import pytest

from harness import lua_command, report

SCRIPT = """
local function work(x)
  for i = 1, 2e7 do
    x = (x + 1.5) % 1000003
    if x < 0 then
      error("never")
    end
  end
  return x
end
work(0)
"""


@pytest.mark.parametrize("build", ["luajit", "conda-openresty"])
def test_lines_that_never_run_have_no_samples(build, tmp_path):
    script = tmp_path / "branches.lua"
    script.write_text(SCRIPT.lstrip())
    result = report("--view", "lines", "--backend", "bpf", "-F", 4999, "--focus", "branches.lua",
                    "--", *lua_command(script, build=build))
    own = {row["line"]: row["self"] for row in result["lines"] if row["self"]}
    assert sum(own.get(line, 0) for line in (2, 3, 4)) > 0.97 * sum(own.values())
    assert not own.get(5) and own.get(8, 0) <= 1
