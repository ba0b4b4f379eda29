# SPDX-License-Identifier: GPL-2.0-only
"""Where only some samples have a state, every view and format shows the rest as unknown."""
import csv
import io
import json

import pytest

import made_up
from harness import report, vmtop
from made_up import INCOMPLETE, Samples

NO_VM = ("[incomplete: VM not found yet]", "", 0, 0)
UNKNOWN = Samples(range(0, 1000, 10), "unknown", [NO_VM], flags=INCOMPLETE)
KNOWN = Samples(range(1000, 4000, 10), "I", [("main", "app.lua", 1, 2)])


@pytest.fixture
def path(tmp_path):
    return made_up.write(tmp_path / "run.pb.gz", [UNKNOWN, KNOWN], 4)


@pytest.mark.parametrize("view", ("functions", "tree", "processes", "zones", "timeline"))
def test_the_states_of_each_row_add_up(view, path):
    table = list(csv.DictReader(io.StringIO(
        vmtop("report", "-i", path, "--view", view, "--format", "csv").stdout)))
    assert [sum(int(row[state]) for row in table) for state in made_up.STATES] \
        == [0, 300, 0, 0, 0, 0, 100]
    assert "unknown" in vmtop("report", "-i", path, "--view", view).stdout


def test_the_shares_of_each_step_add_up(path):
    for step in report("-i", path, "--view", "timeline")["timeline"]:
        assert sum(step[f"{state}_share"] for state in made_up.STATES) == 100


@pytest.mark.parametrize("arguments", ("report", "report --view states", "report --mode v",
                                       "report --format svg", "report --format html", "-b"))
def test_it_is_listed_among_the_states(arguments, path):
    assert "Unknown" in vmtop(*arguments.split(), "-i", path).stdout


def test_a_diff_compares_it(path, tmp_path):
    after = made_up.write(tmp_path / "after.pb.gz", [KNOWN], 4)
    rows = json.loads(vmtop("diff", path, after, "--format", "json").stdout)["states"]
    assert {row["state"]: row["change"] for row in rows if row["change"]} \
        == {"I": 25, "unknown": -25}


def test_it_is_no_part_of_a_stall(path):
    assert [row["length_ms"] for row in report("-i", path, "--view", "stalls")["stalls"]] == [3000]


def test_a_run_that_has_found_no_vm_yet_still_has_states(tmp_path):
    path = made_up.write(tmp_path / "early.pb.gz", [UNKNOWN], 1)
    assert vmtop("report", "-i", path, "--mode", "v").stdout == "100%  Unknown\n"
