# SPDX-License-Identifier: GPL-2.0-only
"""Samples inside traces go to the function and the line that ran, inlined or not."""
import re

import pytest

import accuracy
from accuracy import Case
from harness import WORKLOADS, folded, lua_command, report, vmtop
from hypervisor import undisturbed
from servers import await_system_call, json_of

BUILDS = ["luajit", *(pytest.param(name, marks=pytest.mark.once)
                      for name in ("luajit2", "tarantool"))]
SETTING_UP = ("main (clock|cdef|new|print|format)", "main require luaopen_ffi")
POLL = 7
# For each way of calling in chain.lua, the frames above its loop.
CHAINS = {"calls": "(one|two|five)", "tail_calls": "(one|two|five)", "varargs": "(one|two|five)",
          "pcall": "pcall (one|two|five)", "metamethods": "(__add|two|__mul)",
          "metatype": "(__add|two|__mul)"}


def measure(script, way, paths, folder, names=(), build="luajit"):
    """The share of each of `names`, and the truth if there are none and the workload prints it.

    Stacks must keep to `paths`, stand for all of the CPU time, and be placed without falling back.
    """
    case = Case(f"compiled/{script}", (*SETTING_UP, *paths), dict.fromkeys(names), options=[way])
    score, truth = accuracy.measure(case, True, "bpf", folder, build=build)
    accuracy.assert_whole(score)
    result = report("-i", folder / accuracy.RECORDING, "--focus", re.escape(script))
    assert result["states"]["N"] + result["states"]["G"] > 0.95 * result["samples"]
    assert result["approximate"] < 0.02 * result["samples"]
    return score.shares, truth


def share_ending(stacks, *names):
    """The percentage of folded stacks whose innermost frames have these names."""
    ending = sum(count for stack, count in stacks.items()
                 if tuple(frame.rpartition(":")[2] for frame in stack[-len(names):]) == names)
    return 100 * ending / sum(stacks.values())


@pytest.mark.parametrize("way, callees", [
    ("format", ["format"]), ("trigonometry", ["sin", "exp"]), ("repeat", ["rep"]),
    ("foreign", ["strlen"])])
def test_a_cheap_branch_does_not_take_the_time_of_the_call_after_it(way, callees, tmp_path):
    paths = ["main drive count", f"main drive costly ({'|'.join(callees)})"]
    shares, _ = measure("blame.lua", way, paths, tmp_path, ["count", "costly", *callees])
    assert shares["count"] < 6 and shares["costly"] > 85
    assert all(shares[name] > 5 for name in callees)
    assert sum(shares[name] for name in callees) > 60


@pytest.mark.parametrize("build", BUILDS)
def test_a_foreign_function_is_a_frame_under_its_caller(build, tmp_path):
    shares, _ = measure("scan.lua", "", ["main drive scan (limit|memchr)"], tmp_path,
                        ["limit", "memchr"], build)
    assert shares["memchr"] > 95 and shares["limit"] < 2


@pytest.mark.parametrize("build", BUILDS)
def test_memory_goes_to_the_function_that_allocates(build):
    stacks = folded("-e", "alloc", "--focus", "drive", "--",
                    *lua_command("compiled/blame.lua", 0.3, "allocation", build=build))
    assert share_ending(stacks, "drive", "costly") > 95, stacks
    assert share_ending(stacks, "count") < 1, stacks


@pytest.fixture
def napping(spawn):
    target = spawn(*lua_command("compiled/nap.lua"))
    await_system_call(target.pid, POLL)
    return target


def test_waiting_goes_to_the_function_that_waits(napping):
    wall = ("--wall", "--state", "N", "--duration", 0.3, "-p", napping.pid)
    assert list(folded(*wall)) == [("nap.lua:0", "nap.lua:nap", "poll")]
    # The foreign function must not come twice, though libc may know it by an alias.
    [stack] = folded("--native", *wall)
    assert re.search(r";nap.lua:0;nap.lua:nap;_*poll(;(?!_*poll(;|$))[^;]+)*$", ";".join(stack))


def test_a_dump_shows_the_function_that_waits(napping):
    [process] = json_of("dump", "-p", napping.pid)["processes"]
    [stack] = process["stacks"]
    assert stack["state"] == "N"
    assert [(frame["label"], frame["current_line"]) for frame in stack["frames"]] == [
        ("poll", None), ("nap.lua:nap", 16), ("nap.lua:0", 22)]


def test_a_slow_regular_expression_in_nginx(nginx):
    server = nginx("""location / { content_by_lua_block {
        local subject = ("b"):rep(14) .. "?"
        for _ = 1, 50 do ngx.re.find(subject, [[(b+ ?)+[0-9]{2}$]], "jo") end
        ngx.say("done") } }""")
    server.load()
    stacks = folded("-F", 1999, "--duration", 1.5, "--state", "N", "-p", server.pid)
    assert sum(stacks.values()) > 500
    assert share_ending(stacks, "re_match_helper", "ngx_http_lua_ffi_exec_regex") > 85, stacks
    in_cache = sum(count for stack, count in stacks.items() if "lrucache" in stack[-1])
    assert in_cache < 0.05 * sum(stacks.values())


@pytest.mark.parametrize("way", ["tables", "metatype"])
def test_vector_methods_have_their_share(way, tmp_path):
    source = (WORKLOADS / "compiled/vectors.lua").read_text().splitlines()
    operations = {"add": "a.x + b.x", "subtract": "a.x - b.x", "scale": "a.x * factor",
                  "dot": "a.x * b.x", "root": "math.sqrt", "divide": "a.x / length"}
    lines = {name: f"vectors.lua:{number}" for name, text in operations.items()
             for number, line in enumerate(source, 1) if text in line}
    paths = ["main drive check", "main drive fly unit length dot",
             "main drive fly (__add|__sub|__mul|new)"]
    by_line, _ = measure("vectors.lua", way, paths, tmp_path, lines.values())
    shares = {name: by_line[lines[name]] for name in operations}
    assert sum(shares.values()) > 70
    assert shares["root"] > 10 and shares["divide"] > 10 and min(shares.values()) > 1


def test_a_sample_goes_to_the_instruction_that_was_slow(tmp_path):
    shares, _ = measure("skid.lua", "", ["main drive (slow|fast)"], tmp_path, ["slow"])
    assert shares["slow"] > 75


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("way", CHAINS)
def test_functions_with_no_branch_read_as_their_work(way, build, tmp_path):
    shares, truth = measure("chain.lua", way, [f"main drive {CHAINS[way]}"], tmp_path, build=build)
    assert sorted(truth.values()) == [12.5, 25, 62.5]
    assert shares == pytest.approx(truth, abs=3)


@pytest.mark.parametrize("build", BUILDS)
def test_lines_with_no_branch_read_as_their_work(build, tmp_path):
    shares, truth = measure("steps.lua", "", ["main drive"], tmp_path, build=build)
    assert shares == pytest.approx(truth, abs=3)


def test_annotated_source_has_each_compiled_line():
    text = vmtop("report", "-F", 4999, "--mode", "a", "--",
                 *lua_command("compiled/steps.lua", 1)).stdout
    shares = [int(share) for share in re.findall(r"(\d+)% \| +x = x / ", text)]
    assert shares == pytest.approx([20] * 5, abs=3), text


def test_leaving_a_trace_for_a_builtin_is_not_approximate():
    result = report("-F", 4999, "--state", "N", "--", *lua_command("accuracy/switching.lua", 0.5))
    assert result["approximate"] < 0.02 * result["samples"]


@pytest.mark.once
@pytest.mark.alone
def test_traces_that_are_flushed_all_the_time_are_still_mapped():
    """Each lives for a few milliseconds, so vmtop must not be kept waiting for a CPU."""
    result = undisturbed(lambda: report("-F", 999, "--state", "N", "--focus", "first|other", "--",
                                        *lua_command("accuracy/reloading.lua", 2)))
    assert result["approximate"] < 0.05 * result["samples"]


def test_poll_marks_a_trace_that_has_inlined_functions():
    def polled(*words):
        return folded("--backend", "poll", "-F", 997, "--state", "N", "--", *lua_command(*words))

    stacks = polled("compiled/chain.lua", 0.5, "calls")
    marked = sum(count for stack, count in stacks.items() if re.fullmatch(
        r"chain.lua:0;chain.lua:drive;\[\S*drive and what it inlined]", ";".join(stack)))
    assert marked > 0.95 * sum(stacks.values()), stacks
    assert share_ending(polled("compiled/steps.lua", 0.5), "drive") > 95
