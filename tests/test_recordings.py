# SPDX-License-Identifier: GPL-2.0-only
"""The first release's recording must open for ever, in vmtop and in other tools.

Commit 1606d84, the first release, made the files in tests/recordings, bar format-1.pb.gz, which is
from before it, and those from arm64. Beside each recording is what the vmtop that made it reported
on it: see save-answers there.
"""
import base64
import gzip
import json
import re

import pytest

from harness import ROOT, fetch, folded, lua_command, program, report, run, vmtop

RECORDINGS = ROOT / "tests/recordings"
FIXTURE = RECORDINGS / "format-1.pb.gz"


def differences(then, now, path=""):
    """The places where `now` lacks or changes a value of `then`. It may have more keys."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key in then:
            yield from differences(then[key], now.get(key, "(missing)"), f"{path}/{key}")
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for index, pair in enumerate(zip(then, now)):
            yield from differences(*pair, f"{path}/{index}")
    elif then != now:
        yield path, then, now


def saved_answers(name):
    """Less a warning about zones that are held across a yield, which no longer holds."""
    text = gzip.decompress((RECORDINGS / f"{name}.json.gz").read_bytes()).decode()
    return json.loads(re.sub(r" Zones belong to the VM, [^.]*\.", "", text))


def correct_trace_starts(answer):
    """Samples placed at their trace's start are approximate, which every view says in a note."""
    answer["notes"].insert(1, "98% of the samples are in compiled code that could not be mapped, "
                              "so they may belong to another line or to an inlined function.")
    answer["remarks"] = [
        remark for remark in answer["remarks"]
        if remark != "For 98% of samples the line is where their compiled trace starts."]


def check_charged_lines(then, now):
    """Code without source had rows of its own, and its time is now at the lines that called it."""
    before, after = ({row["label"]: row for row in answer["lines"]} for answer in (then, now))
    assert sum(row["self"] for row in before.values()) == sum(row["self"] for row in after.values())
    assert after.keys() <= before.keys()
    for label, row in before.items():
        if row["line"]:
            for key in ("file", "line", "total", "total_share"):
                assert after[label][key] == row[key]
            assert after[label]["self"] >= row["self"] + after[label]["callee_self"]
    del then["lines"]
    then["remarks"] = [remark for remark in then["remarks"] if "its own line" not in remark]


def check_stalls(then, now):
    """Times are now whole microseconds, and no stall begins before the sample that precedes it."""
    assert set(then.pop("remarks")) <= set(now["remarks"])
    before, after = then.pop("stalls"), now["stalls"]
    if any(row["route"] for row in after):
        # The same samples are divided anew, as a change of route ends a stall.
        assert all(row["route"] for row in after) and len(after) > len(before)
        assert sum(sum(row["states"].values()) for row in after) == sum(
            sum(row["states"].values()) for row in before)
        return
    # Only 100 are kept, and which of the shortest are among them is chance.
    shortest = before[-1]["length_ms"] + 0.001 if len(before) == 100 else 0
    by_start = {(row["tid"], round(row["start"], 3)): row for row in after}
    for row in (row for row in before if row["length_ms"] > shortest):
        same = by_start[row["tid"], round(row["start"], 3)]
        for key, value in row.items():
            assert same[key] == (pytest.approx(value, abs=0.03) if type(value) is float else value)


def correct_jit(answer):
    """A guess at an abort now says that it is one, and advice says how much is at stake."""
    def hedge(text):
        return text.replace("creates a closure", "probably creates a closure")

    for key in ("findings", "remarks"):
        if key in answer:
            answer[key] = [hedge(sentence) for sentence in answer[key]]
    for index, row in enumerate(answer.get("uncompiled", ())):
        doubt = "probably " if row["abort"] else ""
        row["reason"] = hedge(row["reason"])
        answer["remarks"][index] += (f" At stake: the {row['share']:.0f}% of the time that this "
                                     f"{doubt}keeps uncompiled.")


# The only other ways in which an answer may differ from the first release's.
CORRECTIONS = {"format-1-trace-starts": correct_trace_starts, "format-1-jit": correct_jit}


@pytest.mark.parametrize("name", (
    "format-1", "format-1-trace-starts", "format-1-jit", "format-1-native", "format-1-alloc",
    "format-1-calls", "format-1-routes-wall"))
def test_every_view_has_the_figures_of_the_first_release(name):
    answers = saved_answers(name)
    assert len(answers) >= 12
    for view, then in answers.items():
        if name in CORRECTIONS:
            CORRECTIONS[name](then)
        now = report("-i", RECORDINGS / f"{name}.pb.gz", "--view", view)
        if "lines" in then and any(row["callee"] for row in now["lines"]):
            check_charged_lines(then, now)
        if view == "stalls":
            check_stalls(then, now)
        assert list(differences(then, now, view)) == []


def test_a_recording_from_arm64_has_the_figures_that_it_has_there():
    """An arm64 vmtop made it with --native, of compiled/blame.lua's `format`, and the answers."""
    answers = saved_answers("arm64")
    assert len(answers) >= 12
    for view, there in answers.items():
        here = report("-i", RECORDINGS / "arm64.pb.gz", "--view", view)
        if view == "stalls":
            check_stalls(there, here)
        assert list(differences(there, here, view)) == []


def test_a_census_has_the_figures_of_the_first_release():
    """A comparison shows the earlier census as each row's bytes less its growth."""
    then = json.loads((RECORDINGS / "heap-1.json").read_text())
    now = json.loads(vmtop("heap", "--since", RECORDINGS / "heap-1.json", "--format", "json", "--",
                           *lua_command("heap/leak.lua", "sleeps")).stdout)

    def earlier(rows, key):
        return {row[key]: size for row in rows if (size := row["bytes"] - row.get("growth", 0))}

    assert now["since"] == {"time": then["time"], "total": then["total"]}
    assert earlier(now["types"], "type") == earlier(then["types"], "type")
    # Bytes may move between a holder and its ancestor, where only one census lists the holder.
    found, saved = earlier(now["holders"], "path"), earlier(then["holders"], "path")
    assert sum(found.values()) == sum(saved.values())
    assert found["package.loaded.app.cache"] == saved["package.loaded.app.cache"]
    for key in ("vms", "types", "holders"):
        assert then[key][0].keys() <= now[key][0].keys()
    assert then.keys() <= now.keys()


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
