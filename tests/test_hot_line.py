# SPDX-License-Identifier: GPL-2.0-only
"""Time in a builtin or a C function is shown at the line that called it, with the callee."""
import re

import pytest

import made_up
from harness import lua_command, report, vmtop
from made_up import Samples

SOURCE = """\
local function scan(text)
  local n = #text + 1
  text:find("%d")
  pcall(string.find, text:sub(n), "a*b")
end
table.sort(texts, scan)
"""
FIND, SUB, PCALL, SORT = ((name, "", 0, 0) for name in ("find", "sub", "pcall", "sort"))
MAIN = ("", "app.lua", 0, 6)


def scan(line):
    return (MAIN, SORT, ("scan", "app.lua", 1, line))


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hot_line")
    (folder / "app.lua").write_text(SOURCE)
    return made_up.write(folder / "app.pb.gz", [
        Samples(range(7), "I", scan(2)),
        Samples(range(20), "C", (*scan(3), FIND)),
        Samples(range(30), "C", (*scan(4), PCALL, FIND)),
        Samples(range(15), "C", (*scan(4), SUB)),
        Samples(range(5), "I", scan(4)),
        Samples(range(10), "C", (MAIN, SORT)),
        # The host called this one, and frames are missing under the next, so no line takes them.
        Samples(range(9), "C", (FIND,)),
        Samples(range(4), "C", (MAIN, ("[incomplete: torn frame]", "", 0, 0), SUB))], 1)


@pytest.mark.parametrize("view", ("lines", "summary"))
def test_a_line_has_the_time_of_its_callees(recording, view):
    rows = report("-i", recording, "--view", view)["lines"]
    assert [[row[key] for key in ("label", "self", "total", "callee", "callee_self")]
            for row in rows[:5]] == [
        ["app.lua:4", 50, 50, "find", 30], ["app.lua:3", 20, 20, "find", 20],
        ["app.lua:6", 10, 91, "sort", 10], ["find", 9, 9, None, 0], ["app.lua:2", 7, 7, None, 0]]
    assert sum(row["self"] for row in rows) == 100
    assert "pcall" not in [row["label"] for row in rows]
    text = vmtop("report", "-i", recording, "--view", view).stdout
    assert re.search(r" 50  app.lua:4 +scan +find 60%, sub 30% ", text)


@pytest.mark.parametrize("mode, expected", (
    ("lm10", ["50%  app.lua:4  (in find 60%, sub 30%)", "20%  app.lua:3  (in find)",
              "10%  app.lua:6  (in sort)"]),
    ("l2m50", ["50%  app.lua:4 < sort  (in find 60%, sub 30%)"]),
    ("lvm50", ["50%  app.lua:4  (in find 60%, sub 30%)", "  <- 90%  C code"]),
    ("flm50", ["59%  find", "  -- 51%  app.lua:4"])))
def test_a_mode_gives_the_line_and_the_callee(recording, mode, expected):
    assert vmtop("report", "-i", recording, "--mode", mode).stdout.splitlines() == expected


def test_folded_lines_keep_the_callee_as_a_frame(recording):
    stacks = vmtop("report", "-i", recording, "--mode", "Gl").stdout.splitlines()
    assert "app.lua:6;sort;app.lua:3;find 20" in stacks


def test_an_annotation_names_the_callee(recording):
    text = vmtop("report", "-i", recording, "--mode", "a", "--source-dir", recording.parent).stdout
    assert ('   7% |   local n = #text + 1\n'
            '  20% |   text:find("%d")  (in find)\n'
            '  50% |   pcall(string.find, text:sub(n), "a*b")  (in find 60%, sub 30%)\n') in text


@pytest.mark.parametrize("options", ((), ("--native",), ("--backend", "poll")), ids=" ".join)
def test_the_dear_one_of_three_calls_of_find(options):
    rows = report("--view", "lines", "-F", 997, "--focus", "scan", *options, "--",
                  *lua_command("patterns.lua", 0.3))["lines"]
    assert [rows[0][key] for key in ("name", "line", "callee")] == ["scan", 7, "find"]
    assert rows[0]["self_share"] > 80
