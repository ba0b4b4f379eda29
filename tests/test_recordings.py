# SPDX-License-Identifier: GPL-2.0-only
"""The first release's recording must open for ever, in vmtop and in other tools."""
import base64
import re

import pytest

from harness import ROOT, fetch, folded, program, report, run, vmtop

FIXTURE = ROOT / "tests/recordings/format-1.pb.gz"


def test_samples_that_the_first_release_placed_at_their_trace_s_start_are_approximate():
    """1606d84 made the file, of inlined.lua on Tarantool 2.6."""
    result = report("-i", FIXTURE.with_name("format-1-trace-starts.pb.gz"), "--view", "lines")
    assert (result["samples"], result["states"]["N"], result["approximate"]) == (197, 193, 193)
    assert [result["lines"][0][key] for key in ("label", "self", "trace_start")] == [
        "inlined.lua:21", 193, 193]


def test_the_first_format_still_reads():
    result = report("-i", FIXTURE)
    assert {key: result[key] for key in ("backend", "frequency", "duration", "notes")} == {
        "backend": "bpf", "frequency": 199, "duration": 24.726, "notes": []}
    assert result["approximate"] == 0
    assert result["states"] == {"N": 785, "I": 2, "C": 6, "G": 634, "J": 5, "host": 0}
    assert result["zones"] == {"(none)": 1021, "physics": 193, "ai": 85, "pathfinding": 133}
    assert [(row["pid"], row["command"], row["samples"]) for row in result["processes"]] == [
        (12, "luajit", 1021), (11, "luajit", 411)]
    assert [result["functions"][1][key] for key in ("name", "file", "line", "self", "total")] == [
        "burn", "zones.lua", 8, 410, 411]
    assert (result["lines"][0]["line"], result["lines"][0]["self"]) == (12, 666)
    assert report("-i", FIXTURE, "--from", 1, "--to", 2)["samples"] == 69


def pprof_total(*options):
    top = run(program("pprof"), "-top", "-sample_index=samples", "-nodefraction=0", *options)
    return int(re.search(r"accounting for (\d+),", top.stdout)[1])


@pytest.fixture(params=("as recorded", "written now"))
def recording(request, tmp_path):
    if request.param == "as recorded":
        return FIXTURE
    vmtop("report", "-i", FIXTURE, "--format", "pprof", "-o", tmp_path / "now.pb.gz")
    return tmp_path / "now.pb.gz"


def test_pprof_filters_by_our_labels(recording):
    result = report("-i", FIXTURE)
    assert pprof_total(recording) == result["samples"]
    for state in "NG":
        assert pprof_total(f"-tagfocus=state={state}", recording) == result["states"][state]
    assert pprof_total("-tagfocus=zone=physics", recording) == result["zones"]["physics"]


def test_both_halves_of_a_recording_agree(recording, tmp_path):
    rewritten = tmp_path / "rewritten.pb.gz"
    run(program("pprof"), "-proto", "-output", rewritten, recording)
    assert folded("-i", rewritten) == folded("-i", FIXTURE)
    ours, theirs = (report("-i", path, "--view", "zones") for path in (FIXTURE, rewritten))
    assert theirs["backend"] == "pprof"
    for key in ("samples", "states", "zones", "frequency", "duration"):
        assert theirs[key] == ours[key]


@pytest.mark.once
@pytest.mark.parametrize("form, name", (("folded", "stacks.txt"), ("pprof", "profile.pb.gz")))
def test_speedscope_opens(form, name, tmp_path):
    vmtop("report", "-i", FIXTURE, "--format", form, "-o", tmp_path / name)
    content = base64.b64encode((tmp_path / name).read_bytes()).decode()
    (tmp_path / "load.js").write_text(f"speedscope.loadFileFromBase64('{name}', '{content}')")
    page = fetch("speedscope") / "node_modules/speedscope/dist/release/index.html"
    shown = run("chromium", "--headless", "--no-sandbox", "--enable-unsafe-swiftshader",
                "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND",
                f"--user-data-dir={tmp_path}/browser", "--virtual-time-budget=20000", "--dump-dom",
                f"file://{page}#localProfilePath={tmp_path}/load.js&view=sandwich").stdout
    result = report("-i", FIXTURE)
    busiest = result["functions"][0]
    row = re.search(rf"\((\d+)%\)\s+{busiest['label']}\s", re.sub("<[^>]*>", " ", shown))
    assert int(row[1]) == pytest.approx(100 * busiest["self"] / result["samples"], abs=1)
