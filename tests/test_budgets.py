# SPDX-License-Identifier: GPL-2.0-only
"""--fail-if and --per on profiles that lack some of their samples or frames."""
import csv
import io

import pytest

import made_up
from harness import report, vmtop
from made_up import INCOMPLETE, WAITING, Samples

MAIN, ENCODE, FIND = (("main", "app.lua", 1, 2), ("encode", "json/init.lua", 5, 6),
                      ("find", "db/init.lua", 7, 8))
TORN, NO_VM = ("[incomplete: torn frame]", "", 0, 0), ("[incomplete: VM not found yet]", "", 0, 0)

# 900 samples. Each test adds 100 that are wanting in some way.
WHOLE = [Samples(range(600), "I", [MAIN, ENCODE], ["reply"], route="/a"),
         Samples(range(300), "G", [MAIN, FIND], ["query"], route="/b")]
WANTING = {
    "lost": [],
    "callers": [Samples(range(100), "I", [TORN, ENCODE], ["reply"], route="/a", flags=INCOMPLETE)],
    "frames": [Samples(range(100), "I", [TORN], ["reply"], route="/a", flags=INCOMPLETE)],
    "everything": [Samples(range(100), "unknown", [NO_VM], flags=INCOMPLETE)],
}


@pytest.mark.parametrize("lacks, arguments, status, words", (
    ("lost", "G>29", 3, "G is 33.33%"), ("lost", "G>40", 0, ""), ("lost", "G<30", 0, ""),
    ("lost", "G>30", 1, "100 samples lost and 0 samples incomplete"),
    ("lost", "G>=40", 1, "from 30.00% to 40.00%"), ("lost", "J>0", 1, "from 0.00% to 10.00%"),
    ("lost", "G>80 --zone query", 1, "from 75.00% to 100.00%"),
    ("lost", "G>70 --zone query", 3, ""),

    ("callers", "G>30", 0, ""), ("callers", "zone:reply>=70", 3, ""),
    ("callers", "func:encode>69", 3, ""), ("callers", "self:find>30", 0, ""),
    ("callers", "func:main>95", 1, "0 samples lost and 100 samples incomplete"),
    ("callers", "func:main>89", 3, ""), ("callers", "func:find<35", 1, "from 30.00% to 40.00%"),
    ("callers", "G>32 --focus main", 1, "from 30.00% to 33.33%"),
    ("callers", "zone:db>35 --group (db)/", 1, "from 30.00% to 40.00%"),

    ("frames", "I>=70", 3, ""), ("frames", "zone:query>30", 0, ""),
    ("frames", "self:encode>65", 1, "from 60.00% to 70.00%"), ("frames", "func:torn>5", 3, ""),

    ("everything", "G>35", 1, "from 30.00% to 40.00%"), ("everything", "G>40", 0, ""),
    ("everything", "zone:query>35", 1, "from 30.00% to 40.00%"),
    ("everything", "zone:(none)>5", 1, "from 0.00% to 10.00%"),
    ("everything", "func:find>90 --state G", 1, "from 75.00% to 100.00%"),
    ("everything", "G>90 --zone query", 1, "from 75.00% to 100.00%"),
    ("everything", "G>90 --route /b", 1, "from 75.00% to 100.00%")))
def test_a_verdict_must_stand_whatever_is_missing(lacks, arguments, status, words, tmp_path):
    path = made_up.write(tmp_path / "run.pb.gz", WHOLE + WANTING[lacks], 1,
                         lost=100 * (lacks == "lost"))
    result = vmtop("report", "-i", path, "--fail-if", *arguments.split(), status=status)
    assert words in result.stderr and "States" in result.stdout
    assert ("cannot be judged" in result.stderr) == (status == 1)


def test_an_incomplete_sample_still_shows_whether_it_waited(tmp_path):
    asleep = Samples(range(100), "unknown", [NO_VM], flags=INCOMPLETE | WAITING)
    path = made_up.write(tmp_path / "run.pb.gz", WHOLE + [asleep], 1, wall=True)
    vmtop("report", "-i", path, "--fail-if", "waiting>=10", status=3)


def test_a_rule_that_holds_is_printed_beside_one_in_doubt(tmp_path):
    path = made_up.write(tmp_path / "run.pb.gz", WHOLE, 1, lost=100)
    error = vmtop("report", "-i", path, "--fail-if", "G>35", "--fail-if", "I>1", status=1).stderr
    assert "'I>1' holds" in error and "'G>35' cannot be judged" in error


@pytest.mark.parametrize("interpreted, collecting, rule, status", (
    (9, 0, "I>1", 1), (10, 0, "I>1", 3), (25, 0, "G>20", 1), (40, 0, "G>20", 0), (40, 0, "G>0", 1),
    (39, 1, "G>0", 3), (40, 0, "I>100", 0), (40, 0, "G<0", 0), (74, 25, "G>20", 1),
    (75, 25, "G>20", 3)))
def test_few_samples_settle_only_a_clear_case(interpreted, collecting, rule, status, tmp_path):
    path = made_up.write(tmp_path / "run.pb.gz", [Samples(range(interpreted), "I", [MAIN]),
                                                  Samples(range(collecting), "G", [MAIN])], 1)
    error = vmtop("report", "-i", path, "--fail-if", rule, status=status).stderr
    assert ("too few samples to judge" in error) == (status == 1)


def test_lost_time_counts_towards_the_cost_of_an_operation(tmp_path):
    samples = [Samples(range(735), "I", [MAIN, ENCODE]), Samples(range(245), "G", [MAIN, FIND])]
    path = made_up.write(tmp_path / "run.pb.gz", samples, 10, lost=20, complete=True)
    found = report("-i", path, "--per", 10)
    assert (found["per"], found["per_op"]) == (10, pytest.approx(100))
    assert [row["self_per_op"] for row in found["functions"]] == pytest.approx([75, 25, 0])
    assert "1000000.000 microseconds per operation, over 10 operations" \
        in vmtop("report", "-i", path, "--per", 10).stdout
    table = csv.DictReader(io.StringIO(vmtop("report", "-i", path, "--per", 10, "--state", "G",
                                             "--format", "csv").stdout))
    assert {row["name"]: float(row["value_per_op"]) for row in table}["Garbage Collector"] \
        == pytest.approx(25)

    made_up.write(path, samples, 10, lost=21, complete=True)
    assert "lost 2.10% of its samples, where 2% is the most" \
        in vmtop("report", "-i", path, "--per", 10, status=1).stderr


@pytest.mark.parametrize("arguments, words", ((("--per", 10), "unknown size"),
                                              (("--fail-if", "G>90"), "0.00% to 100.00%")))
def test_one_lost_allocation_could_have_been_of_any_size(arguments, words, tmp_path):
    path = made_up.write(tmp_path / "run.pb.gz", WHOLE, 1, unit="bytes", lost=1, complete=True)
    assert words in vmtop("report", "-i", path, *arguments, status=1).stderr


def test_a_part_that_is_saved_keeps_the_share_that_was_lost(tmp_path):
    path, part = made_up.write(tmp_path / "run.pb.gz", WHOLE, 1, lost=12), tmp_path / "part.pb.gz"
    vmtop("report", "-i", path, "--zone", "query", "-o", part)
    assert report("-i", part)["lost"] == 4
