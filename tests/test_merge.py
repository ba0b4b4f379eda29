# SPDX-License-Identifier: GPL-2.0-only
"""Several -i, on files whose right answers are exact."""
import itertools
import json

import pytest

import made_up
from harness import folded, report, vmtop
from made_up import Samples

MAIN, ENCODE, FIND = (("main", "app.lua", 1, 2), ("encode", "json.lua", 5, 6),
                      ("find", "db.lua", 7, 8))
ENCODING = [Samples(range(0, 2000, 10), "I", [MAIN, ENCODE], ["reply"])]
FINDING = [Samples(range(0, 1000, 10), "N", [MAIN, FIND], ["query"], route="/a")]


@pytest.fixture
def given(tmp_path):
    """Writes a recording, and returns the option that reads it."""
    numbers = itertools.count(1)
    return lambda *arguments, **options: (
        "-i", made_up.write(tmp_path / f"{next(numbers)}.pb.gz", *arguments, **options))


def test_runs_are_laid_end_to_end_as_they_started(given, tmp_path):
    both = (*given(FINDING, 1, start=900, lost=1, heap=lambda ms: 7000),
            *given(ENCODING, 2, start=100, lost=2, heap=lambda ms: 5000))
    found = report(*both)
    assert {key: found[key] for key in ("samples", "lost", "duration", "frequency", "zones")} == {
        "samples": 300, "lost": 3, "duration": 3, "frequency": 100,
        "zones": {"reply": 200, "query": 100}}
    assert [(row["pid"], row["samples"]) for row in found["processes"]] == [(100, 300)]
    assert folded(*both, "--from", 2) == {("app.lua:main", "db.lua:find"): 100}
    assert report(*both, "--route", "/a")["samples"] == 100
    steps = report(*both, "--view", "timeline")["timeline"]
    assert (steps[5]["heap"], steps[-1]["heap"]) == (5000, 7000)

    vmtop("report", *both, "-o", tmp_path / "both.pb.gz")
    assert report("-i", tmp_path / "both.pb.gz") == found
    screen = vmtop(*both, "-b").stdout
    assert "encode" in screen and "find" in screen


def test_each_file_counts_for_its_time_whatever_its_rate(given):
    # Were each stack rounded by itself, the many small ones would come to nothing.
    rare = [Samples([ms], "C", [MAIN, (f"f{ms}", "rare.lua", ms, ms)]) for ms in range(500, 1000)]
    both = (*given([Samples(range(500), "N", [MAIN, FIND]), *rare], 1, hz=1000, lost=30),
            *given(ENCODING, 2))
    found = report(*both)
    assert (found["frequency"], found["samples"], found["lost"]) == (100, 300, 3)
    assert [found["states"][state] for state in "NCI"] == [50, 50, 200]
    assert any("1000 Hz are thinned to 100 Hz" in note for note in found["notes"])
    assert report(*both, "--to", 1)["samples"] == 100
    assert report(*both, "--to", 0.2)["samples"] == 20


def test_two_programs_with_one_pid_stay_apart(given):
    found = report(*given(ENCODING, 2), *given(FINDING, 1, processes=((100, "indexer"),)),
                   *given(FINDING, 1, processes=((100, "indexer"),)))
    assert {(row["pid"], row["command"], row["samples"]) for row in found["processes"]} \
        == {(100, "server", 200), (10000100, "indexer", 200)}
    assert found["notes"] == ["Two programs had the pid 100, so indexer is shown as 10000100."]


def test_each_files_traces_are_still_known(given):
    def compiled(trace, file, line):
        facts = {"traces": [{"id": trace, "file": file, "line": line, "at": line + 1}]}
        return given([Samples(range(100), "N", [MAIN], trace=trace)], 1,
                     jit=lambda pid: json.dumps(facts))

    text = vmtop("report", *compiled(1 << 16 | 1, "json.lua", 5),
                 *compiled(2 << 16 | 2, "db.lua", 7), "--view", "jit").stdout
    assert "json.lua:6" in text and "db.lua:8" in text


def test_a_merged_run_is_whole_only_if_each_part_is(given):
    whole = given(ENCODING, 2, complete=True)
    assert report(*whole, *given(FINDING, 1, complete=True), "--per", 3)["per_op"] == 100
    for complete in (False, None):
        assert "cut short" in vmtop("report", *given(FINDING, 1, complete=complete), *whole,
                                    "--per", 3, status=1).stderr


def test_folded_files_add_up(tmp_path):
    (tmp_path / "stacks").write_text("a;b 5\na;c 1\n")
    assert folded("-i", tmp_path / "stacks", "-i", "-", input="a;b 2\nd 4\n") \
        == {("a", "b"): 7, ("a", "c"): 1, ("d",): 4}


@pytest.mark.parametrize("seconds, options, words", (
    (1, {"unit": "bytes"}, "2.pb.gz, which counts bytes"),
    (1, {"wall": True}, "2.pb.gz, which was taken with --wall"),
    (2**32 // 1000, {}, "limit of 49 days")))
def test_what_cannot_be_added_up_is_refused(seconds, options, words, given):
    result = vmtop("report", *given(ENCODING, 2), *given(FINDING, seconds, **options), status=1)
    assert words in result.stderr and not result.stdout


def test_bare_counts_are_refused_beside_times_or_past_the_limit(given, tmp_path):
    path = tmp_path / "stacks"
    path.write_text(f"a;b {2**61 + 1}\n")
    assert "stacks, which does not say how long a sample is" \
        in vmtop("report", *given(ENCODING, 2), "-i", path, status=1).stderr
    assert "limit of 2^62" in vmtop("report", "-i", path, "-i", path, status=1).stderr
