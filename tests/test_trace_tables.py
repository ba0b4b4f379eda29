# SPDX-License-Identifier: GPL-2.0-only
"""Each trace's table against the recorder's own events, instruction by instruction."""
import pytest

from harness import WORKLOADS
from trace_tables import comparisons, read_tables, record

CONSTRUCTS = WORKLOADS / "compiled/constructs.lua"
BUILDS = ["luajit", "luajit2", "conda-luajit", "conda-openresty", "tarantool"]


def lines_with(*texts):
    source = CONSTRUCTS.read_text().splitlines()
    return {number for number, line in enumerate(source, 1) if any(text in line for text in texts)}


@pytest.fixture(params=BUILDS)
def recorded(request, spawn, tmp_path):
    process, notes = record(spawn, tmp_path, CONSTRUCTS, build=request.param)
    return read_tables(process.pid)[0], notes


def test_every_instruction_has_the_line_that_the_recorder_was_at(recorded):
    tables, notes = recorded
    compared = list(comparisons(tables, notes))
    assert [row for row in compared if row[2] != row[3]] == []
    assert "approximate" not in {word for table in tables.values()
                                 for word in table.certainties.values()}
    # Each case has been compiled, and so has each kind of function that they call.
    seen = {right.first_line for _, _, right, _ in compared}
    assert lines_with("function cases.", "function Vector", "= function(") - seen <= \
        lines_with("cases.recursion")


def test_the_body_of_a_loop_has_the_lines_of_its_first_round(recorded):
    """These lines work on what the round before left, so none of them can be hoisted."""
    tables, _ = recorded
    in_bodies = {table.places[owner].line for table in tables.values()
                 for owner in table.owners.values()
                 if isinstance(owner, int) and owner > table.loop}
    assert lines_with("a.x + b.x", "a.y + b.y", "x * x", "math.sqrt", "first * second", "bit.r",
                      "math.sin", "text:sub", "strlen(words", "count + step") <= in_bodies
