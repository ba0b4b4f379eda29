# SPDX-License-Identifier: GPL-2.0-only
"""DTrace function traces as input."""
import pytest

from harness import ROOT, folded, report, vmtop

TRACE = ROOT / "tests/fuzz/seeds/read_dtrace/trace.txt"
FLOW, TABLES = TRACE.read_text().split("\n\n", 1)


def tree(text, *options):
    rows = report("-i", "-", "--view", "tree", *options, input=text)["flow"]
    return [(row["depth"], row["name"], row["repeats"], row["calls"]) for row in rows]


def times(text, *options):
    return [(row["name"], row["count"], row["inclusive"], row["exclusive"], row["children"])
            for row in report("-i", "-", "--view", "times", *options, input=text)["times"]]


def test_the_tree_is_in_call_order_with_repeats_folded():
    assert tree(FLOW) == [(0, "main", 1, 1), (1, "load", 1, 1), (1, "price", 3, 3),
                          (2, "tax", 1, 3), (1, "load", 1, 1)]
    assert [name for _, name, _, _ in tree(FLOW, "--no-collapse")] == [
        "main", "load", *3 * ["price", "tax"], "load"]


def test_callers_count_every_call():
    rows = report("-i", TRACE, "--view", "callers", "--focus", "^price$")["callers"]
    assert [(row["name"], row["value"]) for row in rows] == [("price", 3), ("main", 3)]


@pytest.mark.parametrize("key, first", (("count", "tax"), ("inclusive", "main"),
                                        ("exclusive", "load"), ("children", "main")))
def test_the_times_sort_by_each_column(key, first):
    rows = times(TABLES, "--sort", key)
    assert rows[0][0] == first
    assert ("price", 3, 450, 150, 300) in rows


def test_either_part_may_be_missing():
    for part in (FLOW, TABLES):
        result = report("-i", "-", input=part)
        assert result["unit"] == "calls"
        assert {row["name"]: row["self"] for row in result["functions"]} == {
            "main": 1, "load": 2, "price": 3, "tax": 3}
    assert "needs a DTrace trace with its tables" in vmtop(
        "report", "-i", "-", "--view", "times", input=FLOW, status=1).stderr


def test_a_trace_keeps_its_order_and_times_as_a_recording(tmp_path):
    vmtop("report", "-i", TRACE, "--format", "pprof", "-o", tmp_path / "trace.pb.gz")
    for view in ("tree", "times"):
        assert report("-i", tmp_path / "trace.pb.gz", "--view", view) == report(
            "-i", TRACE, "--view", view)


@pytest.mark.parametrize("name, file", (
    ("main chunk", "/a/b.lua"), ("f (x)", "/a (copy)/b).py"), ("g", "a (copy)/b.py"),
    ("<module>", "<frozen importlib._bootstrap>"), ("operator()", "b).c")))
def test_blanks_and_brackets(name, file):
    result = report("-i", "-", input=f"-> {name} ({file}:3)\n<- {name} ({file}:4)\n" * 2)
    assert [(row["name"], row["file"], row["line"], row["self"])
            for row in result["functions"]] == [(name, file, 3, 2)]
    assert result["notes"] == []


def test_awkward_table_rows():
    names = {"main chunk": "<frozen importlib._bootstrap>", "a func b": "FILE.py",
             "x" * 40: "my func file.py"}
    text = "".join(
        f"{title}\n" + "".join(f"   {file:20} {'func':10} {name:32} {value:8}\n"
                               for name, file in names.items())
        for title, value in (("Exclusive function on-CPU times (us),", 0), ("Count,", 2)))
    rows = report("-i", "-", "--view", "times", input=text)["times"]
    assert {row["name"]: row["file"] for row in rows} == names
    assert {(row["count"], row["exclusive"], row.get("inclusive")) for row in rows} == {
        (2, 0, None)}


def test_missing_and_surplus_returns():
    text = ("<- early (a.py:1)\n-> main (a.py:1)\n-> f (a.py:5)\n-> g (a.py:9)\n<- f (a.py:6)\n"
            "<- g (a.py:10)\n-> h (a.py:12)\n<- h (a.py:13)\n")
    assert folded("-i", "-", input=text)[("a.py:main", "a.py:h")] == 1
    assert [note.rsplit(" ", 1)[1] for note in report("-i", "-", input=text)["notes"]] == [
        "1.", "2."]


def test_functions_that_share_a_name_or_a_line_stay_apart():
    text = "".join(f"-> {name} (a.py:{line})\n<- {name} (a.py:{line})\n"
                   for name, line in (("init", 3), ("init", 9), ("init", 9), ("<lambda>", 9)))
    assert tree(text) == [(0, "init", 1, 1), (0, "init", 2, 2), (0, "<lambda>", 1, 1)]


def test_deep_recursion_is_counted_whole():
    result = report("-i", "-", "--view", "tree", input="-> f (a.py:1)\n" * 1000)
    assert (result["samples"], len(result["flow"])) == (1000, 256)
    assert "more than 256 deep" in result["notes"][0]
