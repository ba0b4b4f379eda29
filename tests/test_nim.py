# SPDX-License-Identifier: GPL-2.0-only
"""Nim, with and without its stack traces, against programs that measure themselves."""
import pytest

from harness import (BACKENDS, folded, once_attached, report, report_with_truth, run, truth, vmtop,
                     wait_until_busy)
from shapes import RELEASE_NIMS, TRACED_NIMS, bare, count, heavy_share, line_of, nim_shape, total

every_way = pytest.mark.parametrize("nim,backend", [
    *((nim, backend) for nim in TRACED_NIMS for backend in BACKENDS),
    *((nim, "bpf") for nim in RELEASE_NIMS)])


def sampling(backend):
    return ("--backend", backend, "-F", 4999 if backend == "bpf" else 1999)


def busiest(nim, backend, shape, *options):
    stacks = folded(*sampling(backend), *options, "--", *nim_shape(nim, shape, 0.25))
    return max(stacks, key=stacks.get)


@pytest.mark.once
@every_way
def test_split(nim, backend, close_to):
    profile, shares = report_with_truth(*sampling(backend), "--",
                                        *nim_shape(nim, "split", 0.5 if backend == "bpf" else 1.5))
    profile = once_attached(profile)
    assert heavy_share(profile) == close_to(shares["heavy"])
    assert profile["states"]["N"] > 0.95 * profile["samples"]
    assert profile["incomplete"] < 0.01 * profile["samples"]
    assert profile["functions"][0]["file"].endswith("shapes.nim")


@pytest.mark.once
@every_way
def test_collector(nim, backend):
    profile, shares = report_with_truth(*sampling(backend), "--", *nim_shape(nim, "gc", 0.3))
    profile = once_attached(profile)
    # Collections that the program did not ask for are not in its figure.
    assert 30 < shares["G"] - 10 < 100 * profile["states"]["G"] / profile["samples"]
    assert profile["states"]["N"] >= total(profile, "heavy") > 0


@pytest.mark.parametrize("nim", ("1.6", "2-threads", "1.6-release", "2-release"))
def test_foreign_code(nim):
    profile = once_attached(report(*sampling("bpf"), "--", *nim_shape(nim, "foreign", 0.25)))
    assert profile["states"]["C"] > 0.8 * profile["samples"]
    assert total(profile, "foreign") > 0.9 * profile["samples"]


@pytest.mark.parametrize("nim,backend", (("1.6-threads", "bpf"), ("1.6-threads", "poll"),
                                         ("2-threads", "bpf"), ("2-threads", "poll"),
                                         ("2-release", "bpf")))
def test_each_thread_has_its_own_stack(nim, backend):
    stacks = bare(folded(*sampling(backend), "--", *nim_shape(nim, "threads", 0.3)))
    assert count(stacks, "first", "heavy") == count(stacks, "heavy") > 10
    assert count(stacks, "second", "light") == count(stacks, "light") > 10


@pytest.mark.parametrize("nim", ("1.6", "2", "1.6-release", "2-release"))
def test_operators_and_non_ascii_names(nim):
    assert busiest(nim, "bpf", "names")[-3:] == \
        ("shapes.nim:größe", "shapes.nim:+++", "shapes.nim:heavy")


@pytest.mark.parametrize("nim", ("1.6", "2", "1.6-release", "2-release"))
def test_overloads_are_apart(nim):
    stacks = folded(*sampling("bpf"), "--", *nim_shape(nim, "overloads", 0.2))
    [first], [second] = ({stack[-2] for stack in stacks if stack[-1] == f"shapes.nim:{name}"}
                         for name in ("heavy", "light"))
    if nim in TRACED_NIMS:
        assert first == f"shapes.nim:work:{line_of('shapes.nim', 'the first overload')}"
        assert second == f"shapes.nim:work:{line_of('shapes.nim', 'the second overload')}"
    else:
        assert first != second
        assert first.startswith("shapes.nim:work#") and second.startswith("shapes.nim:work#")


def test_deep_stack_is_cut(backend):
    assert busiest("2", backend, "deep", "-F", 499) == \
        ("...", *["shapes.nim:descend"] * 254, "shapes.nim:heavy")


@pytest.mark.parametrize("nim", ("1.6", "2"))
def test_inlined_iterator_does_not_split_its_procedure(nim, backend):
    profile = report(*sampling(backend), "--view", "lines", "--", *nim_shape(nim, "iterate", 1))
    assert [function["file"].rpartition("/")[2] for function in profile["functions"]
            if function["name"] == "iterate"] == ["shapes.nim"]
    first = line_of("shapes.nim", "proc iterate")
    lines = {row["line"] or 0 for row in profile["lines"] if row["name"] == "iterate"}
    assert first + 3 in lines and lines <= {0, *range(first, first + 4)}


@pytest.mark.parametrize("nim", ("1.6", "1.6-release"))
def test_native(nim):
    stack = busiest(nim, "bpf", "foreign", "--native")
    assert stack.count("shapes.nim:foreign") == 1
    assert stack.index("__libc_start_main") < stack.index("shapes.nim:foreign") < len(stack) - 1
    assert not any("__shapes" in frame or "__system" in frame for frame in stack)


@pytest.mark.parametrize("nim", ("1.6", "2"))
def test_native_keeps_a_procedure_whole_outside_its_frame(nim):
    """Short calls are often sampled before they push their frames, and so named by symbol."""
    profile = report(*sampling("bpf"), "--native", "--", *nim_shape(nim, "gc", 0.3))
    for name, file in (("tree", "/shapes.nim"), ("+%", "/arithmetics.nim")):
        [function] = [each for each in profile["functions"] if each["name"] == name]
        assert function["file"].endswith(file)


@pytest.mark.parametrize("nim", ("1.6", "2-threads", "1.6-release", "2-release"))
def test_allocations(nim):
    profile = report("--event", "alloc", "--", *nim_shape(nim, "allocate", 0))
    assert profile["unit"] == "bytes"
    # Each string has a header, and so has refc's cell around it.
    assert 3000 * 1000 < total(profile, "large") < 3000 * 1050
    # The later stacks are drawn by lot, and one or two of them go astray.
    assert total(profile, "large") == pytest.approx(3 * total(profile, "small"), rel=0.01)
    assert profile["functions"][0]["name"] == "large"


def test_stacks_view_has_what_nimprof_prints(tmp_path):
    saved = tmp_path / "split.pb.gz"
    truth(vmtop("record", "-F", 997, "-o", saved, "--", *nim_shape("2", "split", 0.2)).stdout)
    profile = report("-i", saved, "--view", "stacks")
    rows = profile["stacks"][:8]
    assert [row["name"] for row in rows] == \
        ["heavy", "split", "main", "shapes", "light", "split", "main", "shapes"]
    assert rows[4]["sum"] == rows[0]["value"] + rows[4]["value"]
    assert [row["total"] for row in rows] == [total(profile, row["name"]) for row in rows]


def test_poll_says_what_it_cannot_do(spawn):
    reason = "it keeps no stack trace, and polling has no registers"
    target = wait_until_busy(spawn(*nim_shape("1.6-release", "split", 100)))
    assert reason in vmtop("report", "--backend", "poll", "-p", target.pid, status=1).stderr
    launched = vmtop("report", "--backend", "poll", "--", *nim_shape("1.6-release", "split", 0.25))
    assert reason in " ".join(launched.stdout.split())

    target = wait_until_busy(spawn(*nim_shape("1.6", "split", 100)))
    assert "Polling cannot tell Nim code from the C functions" in \
        vmtop("report", "--backend", "poll", "-p", target.pid, "--duration", 0.1).stdout


def test_stripped_program_is_refused_with_the_remedy(spawn, tmp_path):
    program, *arguments = nim_shape("1.6", "split", 100)
    run("strip", "-o", tmp_path / "stripped", program)
    target = wait_until_busy(spawn(tmp_path / "stripped", *arguments))
    assert "has no symbol table. Build it without strip" in \
        vmtop("report", "-p", target.pid, status=1).stderr
