# SPDX-License-Identifier: GPL-2.0-only
"""What a poll reads of LuaJIT, which has no registers to say which VM or coroutine is running."""
import json
import math
import signal
from collections import Counter

import pytest

from harness import (WORKLOADS, compile_c, fetch, folded, lua_command, truth, vmtop,
                     wait_until_busy)
from hypervisor import undisturbed

POLLED = WORKLOADS / "polled"
POLL = ("--backend", "poll", "-F", 1999)
# So many rounds of a loop take hours, so a step stays in the first of its two functions.
ENDLESS = 10 ** 12
IN_HEAVY = ("heavy", "heavy")
IN_HOST = ("host", None)
IN_MODULE = ("work_after_sleep", None)


@pytest.fixture(scope="module")
def host_program(tmp_path_factory):
    return compile_c("polled/host.c", tmp_path_factory.mktemp("polled") / "host", luajit="luajit")


@pytest.fixture
def host(host_program, spawn):
    """host(mode, count, loops, script=) is a running polled/host.c."""
    def start(mode, count, loops, script=POLLED / "step.lua"):
        modules = next(fetch("luajit").glob("usr/share/luajit-*"))
        process = spawn(host_program, mode, count, script, loops,
                        env={"LUA_PATH": f"{modules}/?.lua"})
        assert process.stdout.readline() == "ready\n"
        return process
    return start


def samples(*arguments):
    output = vmtop("record", "--format", "jsonl", "-o", "-", *POLL, *arguments).stdout
    return [json.loads(line) for line in output.splitlines()]


def place(sample):
    """A sample's innermost function, or its state if it has none, and its innermost zone."""
    names = [frame["name"] for frame in sample["stack"] if "what it inlined" not in frame["name"]]
    return names[-1] if names else sample["state"], (sample["zones"] or [None])[-1]


def places(target, *options, threads=1):
    """{thread: the places at which it was seen}. A busy machine may need longer to show them."""
    seen, count = {}, 0
    for seconds in (0.3, 1, 3, 10):
        for sample in samples("--duration", seconds, "-p", target.pid, *options):
            seen.setdefault(sample["thread"], set()).add(place(sample))
            count += 1
        if len(seen) >= threads and count >= 30:
            break
    return seen


def assert_share(part, whole, percent, allowance):
    """Within 4.5 standard deviations, and `allowance` points for what the truth leaves out."""
    assert whole > 500
    deviation = math.sqrt(percent * (100 - percent) / whole)
    assert 100 * part / whole == pytest.approx(percent, abs=4.5 * deviation + allowance)


@pytest.mark.parametrize("mode, count", [("turns", 4200), ("threads", 300), ("deep", 1),
                                         ("deep", 100), ("shared", 6)])
def test_the_one_vm_that_runs_is_found_among_the_others(host, mode, count):
    target = wait_until_busy(host(mode, count, ENDLESS))
    assert list(places(target).values()) == [{IN_HEAVY}]


@pytest.mark.parametrize("count", [2, 100])
def test_a_vm_inside_a_call_to_another_and_a_thread_with_none(host, count):
    target = wait_until_busy(host("nested", count, ENDLESS))
    seen = places(target, threads=2)
    assert seen.pop(target.pid) == {IN_HEAVY}
    assert list(seen.values()) == [{IN_HOST}]


def test_vms_that_share_an_allocator_are_all_listed(host):
    target = host("shared", 6, ENDLESS)
    dump = vmtop("dump", "--backend", "poll", "--format", "json", "-p", target.pid)
    listed = json.loads(dump.stdout)
    assert len({stack["vm"] for stack in listed["processes"][0]["stacks"]}) == 6


@pytest.mark.parametrize("count", [1, 100])
def test_a_fiber_belongs_to_the_thread_that_runs_it(host, count):
    target = wait_until_busy(host("fiber", count, ENDLESS))
    seen = places(target, "--wall", threads=2)
    assert seen.pop(target.pid) == {IN_HOST}
    assert list(seen.values()) == [{IN_HEAVY}]


def test_a_c_function_on_an_unknown_kind_of_fiber_is_unknown(host, tmp_path):
    script = tmp_path / "in_c.lua"
    script.write_text("return function() work() end")
    target = wait_until_busy(host("fiber", 1, ENDLESS, script))
    assert list(places(target).values()) == [{("[incomplete: running fiber not known]", None)}]


def test_a_zone_is_seen_from_the_first_sample_in_it(tmp_path):
    script = tmp_path / "late.lua"
    script.write_text("""
        local function spin(limit) while os.clock() < limit do for _ = 1, 1e5 do end end end
        local function late() spin(0.6) return true end
        spin(0.3)
        require("jit.zone")("late")
        late()""")
    zones = {tuple(sample["zones"]) for sample in samples("--", *lua_command(script))
             if any(frame["name"] == "late" for frame in sample["stack"])}
    assert zones == {("late",)}


@pytest.mark.alone
@pytest.mark.parametrize("mode, count", [("turns", 200), ("threads", 8), ("moving", 4),
                                         ("brief", 1), ("brief", 3)])
def test_steps_have_their_shares_on_any_vm_and_thread(host, mode, count):
    def run():
        target = host(mode, count, 50000)
        taken = samples("--duration", 1.2, "-p", target.pid)
        target.send_signal(signal.SIGUSR1)
        return taken, truth(target.stdout.read())

    taken, shares = undisturbed(run)
    seen = Counter()
    for sample in taken:
        seen[place(sample)] += sample["value"]
    in_lua = seen[IN_HEAVY] + seen["light", "light"]
    assert_share(seen[IN_HEAVY], in_lua, 75, 1)
    # Opening and closing a VM is partly the host's time too.
    if mode != "brief":
        assert_share(seen[IN_HOST], in_lua + seen[IN_HOST], shares["host"], 2)
    assert in_lua + seen[IN_HOST] > (0.8 if mode == "brief" else 0.97) * sum(seen.values()), seen


# Under the sanitizers a poll is so slow that it stands for several samples, which adds to chance.
@pytest.mark.once
@pytest.mark.alone
@pytest.mark.parametrize("coroutines, loops", [(4, 100), (1000, 100), (4, 2000)])
def test_coroutines_that_switch_fast_have_their_share_and_whole_stacks(coroutines, loops, tmp_path):
    recording = tmp_path / "switches.pb.gz"
    command = lua_command(POLLED / "switches.lua", 2, coroutines, loops)
    result = undisturbed(lambda: vmtop("record", *POLL, "-o", recording, "--", *command))
    stacks = folded("-i", recording)

    def total(*names):
        return sum(count for stack, count in stacks.items()
                   if all(f"switches.lua:{name}" in stack for name in names))

    quick, slow = total("run_quick"), total("run_slow")
    assert quick + slow > 0.93 * sum(stacks.values())
    assert_share(quick, quick + slow, truth(result.stdout + result.stderr)["run_quick"], 2)
    assert total("run_quick", "quick") > 0.8 * quick and total("run_slow", "slow") > 0.9 * slow
    assert total("run_quick", 21) + total("run_slow", 14) < 0.01 * (quick + slow)
    if coroutines == 4:
        assert total("run_quick", "work") > 0.75 * quick


@pytest.mark.parametrize("frame_size, expected", [((), IN_HOST), ((16,), IN_MODULE),
                                                  ((300000,), IN_MODULE)])
def test_tarantools_running_fiber_has_the_time_and_not_the_last_in_lua(frame_size, expected, spawn,
                                                                       tmp_path):
    module = compile_c("polled/module.c", tmp_path / "module.so", "-shared", "-fPIC")
    server = spawn(*lua_command(POLLED / "fibers.lua", module, *frame_size, build="tarantool"),
                   cwd=tmp_path)
    assert server.stdout.readline() == "ready\n"
    assert places(wait_until_busy(server, 0.4))[server.pid] == {expected}
