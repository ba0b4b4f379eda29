# SPDX-License-Identifier: GPL-2.0-only
"""The summary's findings and the JIT view, over recordings whose every figure is known."""
import json

import pytest

import made_up
from harness import report, vmtop
from made_up import WAITING, Samples, spoil

MAIN = ("", "app.lua", 0, 50)
OFF = {"cause": "jit_off", "from": 10, "to": 20}
LOOP = {"cause": "blacklisted", "from": 12, "to": 14, "line": 12, "loop": True}
ROOT, SIDE = 0x10001, 0x20002


def work(line=13):
    return (MAIN, ("work", "app.lua", 10, line))


def facts(*obstacles, **compiler):
    return {"compilers": {"a": {"on": True, **compiler}},
            "functions": [{"file": "app.lua", "line": 10, "obstacles": list(obstacles)}]}


@pytest.fixture
def recording(tmp_path):
    def write(*groups, jit=None, **options):
        """Each group is a count and the rest of a Samples."""
        samples = [Samples(range(count), *rest) for count, *rest in groups]
        return made_up.write(tmp_path / "made.pb.gz", samples, 1,
                             jit=jit and (lambda _: json.dumps(jit)), **options)
    return write


def findings(path, *filters):
    return report("-i", path, *filters)["findings"]


@pytest.mark.parametrize("groups", [
    [(91, "N", work()), (9, "I", work())], [(81, "N", work()), (19, "G", work())],
    [(51, "N", work()), (49, "host", ())], [(49, "I", work())]])
def test_nothing_is_found_in_small_shares_or_few_samples(recording, groups):
    assert findings(recording(*groups, jit=facts(OFF))) == []


def test_three_at_most_with_alarms_first(recording):
    groups = (45, "I", work()), (25, "G", work()), (30, "C", work(), (), 100, "", WAITING)
    expected = ["45% interpreted: work (app.lua:10) has the JIT turned off by jit.off.",
                "30% waiting inside a call, mostly in work (app.lua:10): the thread runs nothing "
                "else then.",
                "25% in the garbage collector, mostly under work (app.lua:10): --event alloc shows "
                "what allocates."]
    path = recording(*groups, jit=facts(OFF), wall=True)
    assert findings(path) == expected
    assert vmtop("report", "-i", path).stdout.splitlines()[-3:] == expected

    path = recording(*groups, wall=True,
                     jit=facts(OFF, flushing=True, flushes=7, flushed_by="code"))
    first, *rest = findings(path)
    assert "at least 7 times" in first and "raise maxmcode" in first and rest == expected[:2]


def test_a_busy_host_is_found_and_an_idle_one_is_not(recording):
    assert findings(recording((80, "host", ()), (20, "N", work()))) == [
        "80% in the host's own code, outside the VM: --native shows its functions."]
    assert findings(recording((80, "host", (), (), 100, "", WAITING), (20, "N", work()),
                              wall=True)) == []


def test_a_state_filter_keeps_shares_of_the_whole(recording):
    path = recording((60, "I", work()), (140, "N", work()), jit=facts({**OFF, "cause": "vm_off"}))
    assert findings(path, "--state", "I") == [
        "30% interpreted: the JIT is turned off for the whole VM."]


def test_lines_outside_an_obstacle_and_lost_reasons_are_unknown(recording):
    path = recording((60, "I", work(13)), (10, "J", work(14)), (30, "I", work(18)), jit=facts(LOOP))
    inside, outside = report("--view", "jit", "-i", path)["uncompiled"]
    assert (inside["samples"], inside["abort"]) == (70, None)
    assert "a reason no longer on record" in inside["reason"]
    assert (outside["samples"], outside["cause"]) == (30, "unknown")


def test_a_profile_without_facts_says_so(recording):
    path = recording((100, "I", work()))
    assert "has no JIT facts" in vmtop("report", "--view", "jit", "-i", path).stdout
    assert report("--view", "jit", "-i", path)["uncompiled"] == []
    assert findings(path) == []


def test_any_document_is_survived(tmp_path):
    """Each process has a sound document, with one key's values replaced by one wrong value."""
    obstacle = {**LOOP, "abort": 7, "bytecode": "FNEW", "callee": "f", "at": 13, "inner": 12}
    trace = {"file": "app.lua", "line": 10, "at": 12, "link": "root", "size": 9, "target": 1}
    sound = {**facts(obstacle, {**obstacle, "cause": "stitched"}, traces=2, flushes=3,
                     flushing=True, flushed_by="code"),
             "traces": [{**trace, "id": ROOT},
                        {**trace, "id": SIDE, "root": ROOT, "parent": 1, "exit": 2}]}

    wrongs = (None, -1, 2**62, 1.5, SIDE, "\033[2J%s", [[]], {"": 0})
    keys = {*sound, *obstacle, *sound["traces"][1], *sound["compilers"]["a"], "obstacles", "a"}
    documents = [*wrongs, *(spoil(sound, key, wrong) for key in keys for wrong in wrongs)]
    pids = range(1, len(documents) + 1)
    samples = [Samples([0], state, work(), pid=pid, trace=number) for pid in pids
               for state, number in (("I", 0), ("N", ROOT), ("N", SIDE))]
    path = made_up.write(tmp_path / "damaged.pb.gz", samples, 1, [(pid, "app") for pid in pids],
                         jit=lambda pid: json.dumps(documents[pid - 1]))
    view = report("--view", "jit", "-i", path)
    assert sum(trace["samples"] for trace in view["traces"]) == 2 * len(documents)
    for options in (("--view", "jit"), ("--view", "jit", "--format", "html"), ()):
        assert "\033" not in vmtop("report", *options, "--limit", 0, "-i", path).stdout
