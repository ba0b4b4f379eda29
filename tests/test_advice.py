# SPDX-License-Identifier: GPL-2.0-only
"""What the JIT view makes of aborts that were seen, and what it advises, on made-up recordings."""
import csv
import json
import re

import pytest

import made_up
from harness import report, vmtop
from made_up import Samples, spoil

JIT = ("--view", "jit")
FNEW, UCLO, VARG = ((7, name) for name in ("FNEW", "UCLO", "VARG"))
BLACKLISTED, LEFT_LOOP, INNER_LOOP = (5, ""), (8, ""), (9, "")

# The main chunk's loop calls `new`, which calls `construct`, which calls `init`.
MAIN = (("", "app.lua", 0, 4),)
NEW = (*MAIN, ("new", "lib/class.lua", 60, 62))
CONSTRUCT = (*NEW, ("construct", "lib/class.lua", 19, 38))
INIT = (*CONSTRUCT, ("init", "app.lua", 2, 2))
CLASS_SAMPLES = ((2, "I", MAIN), (20, "I", NEW), (30, "I", CONSTRUCT), (8, "I", INIT),
                 (40, "N", MAIN))
MAIN_LOOP = {"cause": "blacklisted", "from": 4, "to": 4, "line": 4, "loop": True, "abort": 7}
CLASS_OBSTACLES = {
    ("app.lua", 0): [MAIN_LOOP],
    ("lib/class.lua", 60): [{"cause": "vararg", "from": 60, "to": 70, "line": 60}],
    ("lib/class.lua", 19): [{"cause": "vararg", "from": 19, "to": 44, "line": 19,
                             "bytecode": "FNEW", "at": 31}]}

WORK = (*MAIN, ("work", "app.lua", 10, 13))
OFF = {("app.lua", 10): [{"cause": "jit_off", "from": 10, "to": 20}]}


def place(file, first_line, line):
    return {"file": file, "line": first_line, "at": line}


def abort(count, why, stop, start=("app.lua", 0, 4), kind="root"):
    return {"count": count, "reason": why[0], "detail": why[1], **place(*stop),
            "start": {"kind": kind, **place(*start)}}


def watch(*aborts, **more):
    return {"watched": True, "from_start": True, "aborts": aborts, **more}


CLASS_ABORTS = watch(abort(11, UCLO, ("lib/class.lua", 19, 43), ("app.lua", 2, 2)),
                     abort(11, FNEW, ("lib/class.lua", 19, 31)))


@pytest.fixture
def recording(tmp_path):
    def write(groups, obstacles, *watches, compilers=({},)):
        """Each group is a count and the rest of a Samples. Each watch is of one more process."""
        pids = range(100, 100 + max(1, len(watches)))
        facts = {"compilers": {name: {"on": True, **each} for name, each in enumerate(compilers)},
                 "functions": [{"file": file, "line": line, "obstacles": each}
                               for (file, line), each in obstacles.items()]}
        samples = [Samples(range(count), *rest, pid=pid) for count, *rest in groups for pid in pids]
        return made_up.write(tmp_path / "made.pb.gz", samples, 1, [(pid, "app") for pid in pids],
                             jit=lambda _: json.dumps(facts),
                             aborts=watches and (lambda pid: json.dumps(watches[pid - 100])))
    return write


def test_aborts_are_summed_by_place_and_reason(recording):
    closure, other_start = ("lib/class.lua", 19, 31), ("app.lua", 2, 2)
    path = recording(CLASS_SAMPLES, {},
                     watch(abort(5, FNEW, closure), abort(4, FNEW, closure, other_start, "side"),
                           abort(2, LEFT_LOOP, closure)),
                     watch(abort(3, FNEW, closure, other_start),
                           abort(1, (15, "ffi.typeof"), ("lib/cold.lua", 1, 7))))
    view = report(*JIT, "-i", path, "--path-map", "lib=vendor")
    assert [[row[key] for key in ("file", "line", "reason", "count", "start", "at_least")]
            for row in view["aborts"]] == [
        ["vendor/class.lua", 31, "NYI: bytecode FNEW", 12, "app.lua:2", False],
        ["vendor/class.lua", 31, "leaving loop in root trace", 2, "app.lua:4", False],
        ["vendor/cold.lua", 7, "NYI: unsupported variant of FastFunc ffi.typeof", 1, "app.lua:4",
         False]]
    assert view["watch"] == {"watched": True, "from_start": True, "gap": None, "flushes": 0}
    for form in ("text", "html"):
        shown = vmtop("report", *JIT, "-i", path, "--format", form).stdout
        shown = re.sub(r"<script.*?</script>", "", shown, flags=re.S)
        assert "class.lua:31" in shown and "NYI: bytecode FNEW" in shown and "at least" not in shown


@pytest.mark.parametrize("other, gap", [(watch(at_least="rate"), "rate"),
                                        ({"watched": False, "why_not": "registers"}, "registers")])
def test_a_gap_in_one_process_makes_every_sum_a_lower_bound(recording, other, gap):
    path = recording(CLASS_SAMPLES, {}, {**CLASS_ABORTS, "flushes": {"call": 2}}, other)
    view = report(*JIT, "-i", path)
    assert view["watch"]["gap"] == gap and all(row["at_least"] for row in view["aborts"])
    assert [row["at_least"] for row in view["compilers"]] == [False, True]
    text = vmtop("report", *JIT, "-i", path).stdout
    assert "at least 11  class.lua:31" in text and "Flushes of all traces: at least 2." in text


def test_what_was_not_watched_is_not_called_none(recording):
    path = recording(CLASS_SAMPLES, {}, {"watched": False, "why_not": "poll"})
    assert report(*JIT, "-i", path)["watch"] == {"watched": False, "from_start": False,
                                                 "gap": "poll", "flushes": None}
    assert "Not watched: the poll back end" in vmtop("report", *JIT, "-i", path).stdout
    path = recording(CLASS_SAMPLES, {}, watch(from_start=False))
    assert "Aborts since vmtop attached" in vmtop("report", *JIT, "-i", path).stdout


def test_csv_has_the_uncompiled_code_the_aborts_and_the_flushes(recording):
    path = recording(CLASS_SAMPLES, CLASS_OBSTACLES, {**CLASS_ABORTS, "flushes": {"code": 2}})
    rows = list(csv.DictReader(vmtop("report", *JIT, "-i", path, "--format", "csv")
                               .stdout.splitlines()))
    assert [(row["table"], row["samples"], row["count"]) for row in rows] == [
        *(("uncompiled", samples, "") for samples in ("30", "20", "8", "2")),
        ("aborts", "", "11"), ("aborts", "", "11"), ("flushes", "", "2")]
    assert [rows[4][key] for key in ("file", "line", "reason")] == [
        "lib/class.lua", "31", "NYI: bytecode FNEW"]


GUESSED = {"flushes": 26, "flushing": True, "flushed_by": "code"}


@pytest.mark.parametrize("seen, compilers, flushes, words", [
    (watch(flushes={"traces": 160, "call": 3}), [GUESSED], [163],
     ", 163 times: it runs out of traces, so raise maxtrace with jit.opt.start. Up to 60% of"),
    (watch(flushes={"call": 9}, at_least="rate"), [GUESSED], [26],
     "at least 26 times: it calls jit.flush"),
    ({"watched": False}, [GUESSED], [26], "at least 26 times: it probably runs out of machine"),
    (watch(flushes={"code": 163}), [GUESSED, {"flushes": 0}], [26, 0], "at least 26 times"),
    (watch(), [GUESSED], [0], None)])
def test_flushes_that_were_seen_replace_the_guess(recording, seen, compilers, flushes, words):
    path = recording(CLASS_SAMPLES, {}, seen, compilers=compilers)
    view = report(*JIT, "-i", path)
    assert [row["flushes"] for row in view["compilers"]] == flushes
    alarms = [remark for remark in view["remarks"] if "keeps flushing" in remark]
    assert words in alarms[0] if words else not alarms


def test_flushes_that_cost_little_get_no_advice(recording):
    path = recording([(998, "N", MAIN), (2, "J", MAIN)], {}, watch(flushes={"traces": 4}))
    assert report("-i", path)["findings"] == [
        "The VM in process 100 keeps flushing its traces, 4 times: it runs out of traces. "
        "That costs at most 0.2% of the time."]
    assert "of the time" not in report("-i", path, "--state", "N")["findings"][0]


@pytest.mark.parametrize("obstacles", [CLASS_OBSTACLES, {}])
def test_an_abort_that_was_seen_explains_callers_and_callees(recording, obstacles):
    path = recording(CLASS_SAMPLES, obstacles, CLASS_ABORTS)
    view = report(*JIT, "-i", path)
    rows = {row["name"]: row for row in view["uncompiled"]}
    assert rows["construct"]["reason"].startswith("creates a closure (FNEW at class.lua:31)")
    assert rows["construct"]["abort"] == "NYI: bytecode FNEW" and not rows["construct"]["inferred"]
    assert "FNEW at class.lua:31" in rows["new"]["reason"]
    assert rows["new"]["inferred"] == (not obstacles)
    assert {row["at_stake"] for row in rows.values()} == {60}
    assert view["remarks"] == [
        "class.lua:construct: Define the function once, outside the hot path, and pass it what it "
        "needs as arguments. At stake: the 60% of the time that this keeps uncompiled."]
    finding, = report("-i", path)["findings"]
    assert finding.startswith("60% interpreted: construct (class.lua:19) creates a closure (FNEW")


def test_what_was_not_seen_is_probable_everywhere(recording):
    path = recording(CLASS_SAMPLES, CLASS_OBSTACLES, watch(from_start=False))
    view = report(*JIT, "-i", path)
    assert len(view["uncompiled"]) == 4
    for row in view["uncompiled"]:
        assert row["inferred"] and "probably" in row["reason"], row
        assert "FNEW at class.lua:31" in row["reason"], row
    assert view["remarks"][0].endswith("the 60% of the time that this probably keeps uncompiled.")
    assert "construct (class.lua:19) probably creates" in report("-i", path)["findings"][0]


def test_a_seen_abort_overrules_the_suspect(recording):
    loop = {**MAIN_LOOP, "from": 12, "to": 16, "line": 12, "bytecode": "FNEW", "at": 13}
    start = ("app.lua", 10, 12)
    path = recording([(100, "I", WORK)], {("app.lua", 10): [loop]},
                     watch(abort(7, LEFT_LOOP, ("app.lua", 10, 17), start),
                           abort(4, VARG, ("app.lua", 10, 15), start),
                           abort(9, FNEW, ("app.lua", 10, 13), start, "side")))
    assert report(*JIT, "-i", path)["uncompiled"][0]["reason"] == (
        "passes on all of ... in its loop (VARG, line 15), so the loop is blacklisted")


def test_blacklisted_code_passes_the_blame_on(recording):
    header = ("app.lua", 10, 10)
    path = recording([(100, "I", MAIN), (1, "I", WORK)], {("app.lua", 0): [MAIN_LOOP]},
                     watch(abort(11, BLACKLISTED, header),
                           abort(11, FNEW, ("app.lua", 10, 13), header)))
    view = report(*JIT, "-i", path)
    assert view["uncompiled"][0]["reason"] == (
        "calls app.lua:work, a blacklisted function (FNEW at app.lua:13), so the loop at line 4 is "
        "blacklisted")
    assert view["remarks"][0].startswith("app.lua:work (which holds back app.lua:0): Define the")


def test_aborts_that_pass_explain_nothing(recording):
    path = recording([(100, "I", WORK)], {},
                     watch(abort(3, INNER_LOOP, ("app.lua", 10, 13), ("app.lua", 10, 10))))
    assert report(*JIT, "-i", path)["uncompiled"][0]["cause"] == "unknown"


def test_no_trace_starts_under_a_finalizer(recording):
    path = recording([(100, "I", (*MAIN, ("__gc", "app.lua", 30, 31), WORK[1]))], {})
    row, = report(*JIT, "-i", path)["uncompiled"]
    assert (row["cause"], row["inferred"]) == ("finalizer", True)


def test_only_a_callee_that_fits_the_abort_is_blamed(recording):
    """The loop aborted at a bytecode, which the function under jit.off cannot have caused."""
    path = recording([(50, "I", MAIN), (40, "I", WORK), (10, "I", CONSTRUCT)],
                     {**CLASS_OBSTACLES, **OFF})
    assert report(*JIT, "-i", path)["uncompiled"][0]["reason"].startswith(
        "probably calls class.lua:construct, which is not compiled (FNEW at class.lua:31)")


@pytest.mark.parametrize("between, is_blamed", [("sort", False), ("pcall", True)])
def test_a_caller_is_blamed_only_if_a_trace_could_come_from_it(recording, between, is_blamed):
    vararg = {"cause": "vararg", "from": 10, "to": 20, "loops": [{"from": 15, "to": 16}]}
    stack = (*MAIN, (between, "", 0, 0), WORK[1])
    path = recording([(90, "I", stack), (10, "I", (*stack[:2], ("work", "app.lua", 10, 15)))],
                     {("app.lua", 0): [MAIN_LOOP], ("app.lua", 10): [vararg]})
    outside, in_loop = report(*JIT, "-i", path)["uncompiled"]
    assert outside["reason"].startswith("is a vararg function, at which no trace can start")
    assert ("its caller" in outside["reason"]) == is_blamed != ("named" in outside["remedy"])
    assert in_loop["cause"] == ("caller" if is_blamed else "unknown")


@pytest.mark.parametrize("groups, is_advised", [
    ([(3, "I", WORK), (997, "N", MAIN)], False), ([(29, "I", WORK), (971, "N", MAIN)], False),
    ([(20, "I", WORK), (10, "J", WORK), (970, "N", MAIN)], True),
    ([(4, "I", WORK), (6, "N", MAIN)], False),
    ([(50, "I", WORK), (950, "G", WORK)], False),
    ([(50, "I", WORK), (950, "C", (*WORK, ("encode", "", 0, 0)))], False),
    ([(50, "I", WORK), (950, "G", MAIN)], True), ([(150, "I", WORK), (850, "G", WORK)], True)])
def test_advice_needs_a_stake(recording, groups, is_advised):
    view = report(*JIT, "-i", recording(groups, OFF))
    row, = view["uncompiled"]
    assert row["advised"] == ("Remove the jit.off" in row["remedy"]) == is_advised
    assert any("Remove the jit.off" in remark for remark in view["remarks"]) == is_advised
    assert row["at_stake"] == pytest.approx(row["share"])


def test_a_builtin_s_own_time_is_not_at_stake(recording):
    call = {"cause": "stitched", "from": 12, "to": 14, "line": 13, "loop": True, "callee": "gsub"}
    path = recording([(2, "I", WORK), (98, "C", (*WORK, ("gsub", "", 0, 0)))],
                     {("app.lua", 10): [call]})
    row, = report(*JIT, "-i", path)["uncompiled"]
    assert (row["share"], row["at_stake"], row["advised"]) == (100, 2, False)
    assert report("-i", path)["findings"] == []
    path = recording([(100, "I", (*MAIN, ("work", "app.lua", 10, 14)))], {("app.lua", 10): [call]})
    assert report(*JIT, "-i", path)["uncompiled"][0]["cause"] == "unknown"


def test_any_record_of_aborts_is_survived(recording):
    """Each process has a sound document, with one key's values replaced by one wrong value."""
    header = ("app.lua", 10, 10)
    sound = json.loads(json.dumps(watch(*CLASS_ABORTS["aborts"],
                                        abort(1, BLACKLISTED, header, header),
                                        flushes={"call": 3}, at_least="rate", why_not="poll")))

    wrongs = (None, -1, 2**62, 1.5, "\033[2J%s", [[]], {"": 0})
    keys = {*sound, *sound["aborts"][0], "kind", "call"}
    path = recording([(1, "I", INIT), (1, "I", WORK)], CLASS_OBSTACLES, *wrongs,
                     *(spoil(sound, key, wrong) for key in keys for wrong in wrongs))
    assert report(*JIT, "-i", path)["aborts"]
    for options in (JIT, (*JIT, "--format", "html"), (*JIT, "--format", "csv"), ()):
        assert "\033" not in vmtop("report", *options, "--limit", 0, "-i", path).stdout


def test_advice_for_a_function_with_no_row_names_the_row_that_it_is_for(recording):
    path = recording(((50, "I", MAIN), (50, "N", MAIN)), {("app.lua", 0): [MAIN_LOOP]},
                     watch(abort(11, FNEW, ("lib/class.lua", 19, 31))))
    [advice] = [remark for remark in report(*JIT, "-i", path)["remarks"] if "At stake" in remark]
    assert advice.startswith("class.lua:19 (which holds back app.lua:0): Define the function once")


def test_each_builtin_on_a_line_has_its_own_time(recording):
    calls = [{"cause": "stitched", "from": 4, "to": 4, "line": 4, "loop": True, "callee": name}
             for name in ("time", "sort", "read")]
    path = recording([(count, "C", (*MAIN, (name, "", 0, 0)))
                      for count, name in ((5, "time"), (80, "sort"), (15, "file:read"))],
                     {("app.lua", 0): calls})
    assert [(row["reason"].split()[1], row["samples"])
            for row in report(*JIT, "-i", path)["uncompiled"]] == [
        ("sort", 80), ("read", 15), ("time", 5)]
