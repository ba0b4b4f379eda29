# SPDX-License-Identifier: GPL-2.0-only
"""vmtop's own use of the module, and the bpf back end on the same kernels."""
import json
from collections import Counter

import pytest

import harness
from guest.machine import (ANY_KERNEL, KERNELS, ODD_BUILD, SLOWNESS, WITHOUT_BPF, Guest, fixed_work,
                           run_for)
from harness import lua_command

FOREVER = 1000
KMOD = ("--backend", "kmod")
DEEP_STACK = """
    local function dive(n) if n > 0 then dive(n - 1) else while true do end end end
    jit.off()
    dive(2000)"""


def percentages(report, key):
    counts = report[key]
    if key == "functions":
        counts = {(entry["file"], entry["line"]): entry["total"] for entry in counts}
    return {name: 100 * count / report["samples"] for name, count in counts.items()}


def cpu_seconds(guest, pid):
    user, system = guest.read(f"/proc/{pid}/stat").split()[13:15]
    return (int(user) + int(system)) / 100


def own_time(report, name):
    return sum(entry["self"] for entry in report["functions"] if entry["name"] == name)


def test_auto_takes_bpf_and_then_the_module(guest):
    pid = guest.pause(guest.workload("states.lua", "N", FOREVER))
    assert guest.report("-p", pid, "--duration", 0.1)["backend"] == "bpf"
    assert guest.report("-p", pid, "--duration", 0.1, prefix=WITHOUT_BPF)["backend"] == "kmod"


def test_auto_polls_on_a_kernel_that_can_deadlock(guest, compiled):
    pid = guest.pause(guest.workload("states.lua", "N", FOREVER))
    old = ("env", f"LD_PRELOAD={compiled(guest, 'old_kernel.c', '-shared', '-fPIC')}")
    assert guest.report("-p", pid, "--duration", 0.1, prefix=old)["backend"] == "poll"


@ANY_KERNEL
def test_the_module_names_frames(guest):
    # Under emulation vmtop is slow in its first second, and each zone lasts long.
    report, truth = guest.report_with_truth(*KMOD, "-F", 997, "--",
                                            *lua_command("zones.lua", 6))
    assert report["backend"] == "kmod"
    assert report["functions"][0]["name"] == "burn"
    assert harness.once_attached(report)["incomplete"] < 0.02 * report["samples"]
    zones = report["zones"]
    for zone, share in truth.items():
        assert zones[zone] / sum(zones[name] for name in truth) == \
            pytest.approx(share / sum(truth.values()), abs=0.08)


def test_kmod_agrees_with_bpf(guest):
    """Both watch the same stretch of one run, so that the host's load cancels out."""
    pid = guest.pause(guest.workload("zones.lua", FOREVER))
    for backend in ("kmod", "bpf"):
        watcher = guest.spawn(harness.VMTOP, "record", "--backend", backend, "-F", 997, "-p", pid,
                              "-o", backend)
        guest.wait_until(f"[ -s {backend} ]")
    guest.run(*run_for(4, pid))
    for watcher in guest.started[-2:]:
        guest.interrupt(watcher)

    kmod, bpf = guest.report("-i", "kmod"), guest.report("-i", "bpf")
    assert (kmod["backend"], bpf["backend"]) == ("kmod", "bpf")
    # Their rings differ in size, so a slow moment of the emulator loses more from one.
    assert kmod["samples"] + kmod["lost"] == pytest.approx(bpf["samples"] + bpf["lost"], rel=0.1)
    assert min(kmod["samples"], bpf["samples"]) > 200
    for key in ("states", "zones", "functions"):
        ours, theirs = percentages(kmod, key), percentages(bpf, key)
        for name in {*ours, *theirs}:
            assert ours.get(name, 0) == pytest.approx(theirs.get(name, 0), abs=3), name


@pytest.mark.parametrize("backend", ["kmod", "bpf"])
@ANY_KERNEL
def test_coroutines_of_another_kind_of_build(guest, backend):
    pid = guest.workload("coroutines.lua", FOREVER, build=ODD_BUILD)
    stacks = guest.folded("--backend", backend, "-p", pid, "--duration", 1)
    usual = max(stacks, key=stacks.get)
    assert "coroutines.lua:consume" in usual and usual[-1] == "coroutines.lua:produce"
    assert stacks[usual] > 0.8 * sum(stacks.values())


@pytest.mark.parametrize("backend", ["bpf", "kmod"])
@ANY_KERNEL
def test_many_vms_on_fibers_with_large_frames(guest, backend, tmp_path):
    root = harness.fetch("luajit")
    host = harness.compile_c("vms/host.c", tmp_path / "host", f"-I{root}/usr/include/luajit-2.1")
    # This brings the libraries that the host's LuaJIT needs.
    guest.install(harness.program("luajit"))
    zone = guest.install(next(root.glob("usr/share/luajit-2*/jit/zone.lua")))
    pid = guest.spawn_until_ready(
        "env", f"LUA_PATH={zone.parent.parent}/?.lua", guest.install_tool(host), "fibers", 70,
        FOREVER, 100, guest.install(harness.WORKLOADS / "vms/work.lua"),
        guest.install(root / harness.LIBDIR / "libluajit-5.1.so.2"))
    result = guest.report("-p", pid, "--backend", backend, "--duration", 3, "--focus", "^burn$")
    assert result["zones"] == {"c": result["samples"]}
    assert result["samples"] > 5


def test_every_thread_counts_and_bystanders_do_not(guest, compiled):
    pid = guest.spawn_until_ready(compiled(guest, "threads.c", luajit="luajit2"))
    guest.workload("states.lua", "I", FOREVER)
    report = guest.report(*KMOD, "-F", 499, "-p", pid, "--duration", 1.5, "--view", "threads")
    assert [process["pid"] for process in report["processes"]] == [pid]
    assert len(report["threads"]) >= 3
    assert {row["name"] for row in report["threads"]} == {report["processes"][0]["command"]}
    functions = percentages(report, "functions")
    assert min(functions["first.lua", 1], functions["second.lua", 1],
               percentages(report, "states")["host"]) > 12


def test_each_of_perfs_samples_comes_after_one_borrowed_record(guest, compiled):
    pid = guest.spawn_until_ready("taskset", 1, compiled(guest, "threads.c", luajit="luajit2"))
    lines = guest.run(compiled(guest, "events.c"), "borrow", pid).stdout.splitlines()
    in_order = sorted(map(str.split, lines), key=lambda words: int(words[2]))
    records, samples = in_order[::2], in_order[1::2]
    assert [(kind, value) for kind, _, _, value in in_order] == \
        [("record", "1"), ("sample", "1")] * len(samples)
    assert [words[1] for words in records] == [words[1] for words in samples]
    assert len({words[1] for words in samples}) >= 3


def test_a_hosts_collection_is_charged_to_its_own_thread(guest, compiled):
    """The threads share a CPU, so each often follows the other in that CPU's working memory."""
    pid = guest.spawn_until_ready("taskset", 1, compiled(guest, "host_gc.c", luajit="luajit2"))
    guest.run("kill", "-USR1", pid)
    guest.run(*run_for(0.3, pid))
    guest.run("kill", "-CONT", pid)
    watcher = guest.spawn(harness.VMTOP, "record", *KMOD, "--format", "jsonl", "-p", pid,
                          "-o", "gc")
    guest.wait_until("[ -s gc ] && [ $(wc -l < gc) -ge 200 ]")
    guest.interrupt(watcher)

    first, second = Counter(), Counter()
    for sample in map(json.loads, guest.read("gc").splitlines()):
        (first if sample["thread"] == pid else second)[sample["state"]] += 1
    assert first["G"] > 0.9 * first.total() > 20
    assert second["host"] == second.total() > 20


def test_children_in_a_pid_namespace(guest):
    """vmtop is process 1 there, and must report the ids that it sees."""
    child = guest.quote(*fixed_work("states.lua", "N", 3 * SLOWNESS))
    script = f"{child} & echo $! >a; {child} & echo $! >b; wait"
    report = guest.report(*KMOD, "--", "sh", "-c", script,
                          prefix=("unshare", "-pf", "--mount-proc"))
    expected = set(map(int, guest.run("cat", "a", "b").stdout.split()))
    assert {process["pid"] for process in report["processes"]} == expected
    assert own_time(report, "arithmetic") > 0.5 * harness.once_attached(report)["samples"] > 10


@ANY_KERNEL
def test_no_children(guest):
    guest.write("/scratch/forks.lua", f"""
        local ffi = require("ffi")
        ffi.cdef("int fork(void);")
        while os.clock() < {0.5 * SLOWNESS} do end
        ffi.C.fork()
        while os.clock() < {SLOWNESS} do end""")
    for options, count in (((), 2), (("--no-children",), 1)):
        report = guest.report(*KMOD, *options, "--", *lua_command("/scratch/forks.lua"))
        assert len(report["processes"]) == count


def test_lost_samples_are_counted(guest):
    guest.write("/scratch/deep.lua", DEEP_STACK)
    pid = guest.pause(guest.workload("/scratch/deep.lua"))
    watcher = guest.spawn(harness.VMTOP, "record", *KMOD, "-F", 997, "-p", pid, "-o", "deep")
    guest.wait_until("[ -s deep ]")
    guest.pause(watcher)
    guest.run(*run_for(1, pid))
    guest.run("kill", "-CONT", watcher)
    guest.interrupt(watcher)
    report = guest.report("-i", "deep")
    assert report["lost"] > 50 and report["samples"] > 0


@pytest.mark.once
def test_skipped_ticks_are_counted_as_lost():
    """Stock perf's walks of a deep stack use up the module's budget, and vmtop's ring is full.

    A bystander on the same CPU has skipped ticks too, which must not count.
    """
    with Guest(KERNELS[-1], counted=True) as guest:
        guest.load_module()
        guest.write("/scratch/deep.lua", DEEP_STACK)
        pid = guest.pause(guest.workload("/scratch/deep.lua"))
        guest.vmtop("probe", "-p", pid)
        watcher = guest.spawn(harness.VMTOP, "record", *KMOD, "-F", 199, "-p", pid, "-o", "deep")
        guest.wait_until("[ -s deep ]")
        guest.pause(watcher)
        before = cpu_seconds(guest, pid)
        guest.spawn("sh", "-c", "while :; do :; done")
        guest.run(guest.install_tool("perf"), "stat", "-a", "-e", "vmtop:sample", "--",
                  *run_for(1, pid))
        due = 199 * (cpu_seconds(guest, pid) - before)
        guest.run("kill", "-CONT", watcher)
        guest.interrupt(watcher)
        report = guest.report("-i", "deep")
    assert report["samples"] + report["lost"] == pytest.approx(due, rel=0.1)


def test_a_missing_or_foreign_module_is_explained(guest, compiled):
    pid = guest.pause(guest.workload("states.lua", "N", FOREVER))
    commands = (("probe", "-p", pid), ("report", *KMOD, "-p", pid))
    shim = compiled(guest, "garble.c", "-shared", "-fPIC")
    for command in commands:
        error = guest.vmtop(*command, prefix=("env", f"LD_PRELOAD={shim}", "GARBLE=version"),
                            status=1).stderr
        assert "version 0.0.7" in error and "rmmod vmtop" in error
    guest.run("rmmod", "vmtop")
    for command in commands:
        assert "module is not loaded" in guest.vmtop(*command, status=1).stderr
    assert guest.report("-p", pid, "--duration", 0.3, prefix=WITHOUT_BPF)["backend"] == "poll"


def test_native_frames(guest):
    stacks = guest.folded(*KMOD, "--native", "--", *lua_command("foreign.lua", SLOWNESS))
    hottest = max(stacks.keys() - {(harness.NOT_FOUND,)}, key=stacks.get)
    assert hottest[0] == "_start"
    assert hottest[-4:] == ("lua_pcall", "foreign.lua:0", "foreign.lua:scan", "memchr")
