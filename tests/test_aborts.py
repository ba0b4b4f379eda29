# SPDX-License-Identifier: GPL-2.0-only
"""The watchpoint on the compiler: what it counts, against jit.attach(), and what it leaves be."""
import contextlib
import os
import re
import signal
import subprocess
import urllib.request
from collections import Counter
from pathlib import Path

import pytest

from harness import (INTERPRETERS, LUAJIT_BUILDS, ONE_CPU, VMTOP, children, compile_c, lua_command,
                     program, report, vmtop, wait_for, wait_until_busy)
from servers import await_system_call, interrupt, start_sampling
from watched import ABORTS, counted, document, documents, witnessed

# See user/session/watch/compilers.c.
HITS_AT_ONCE = 12000
SWITCHES_AT_ONCE = 10000


def watchpoints_of(process):
    """The ids of vmtop's BPF links to perf events, of which each watchpoint has one."""
    links = set()
    for path in Path(f"/proc/{process.pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            links.update(re.findall(r"link_type:\tperf.*\nlink_id:\t(\d+)", path.read_text()))
    return links


def await_main_loop(recorder):
    """A watchpoint has its link a moment before it is turned on."""
    await_system_call(recorder.pid, 7, 271)


def await_stop(pid):
    stat = Path(f"/proc/{pid}/stat")
    wait_for(lambda: stat.read_text().rpartition(") ")[2][0] == "T", f"process {pid} to stop")


def stop(recorder):
    recorder.send_signal(signal.SIGSTOP)
    await_stop(recorder.pid)


def start_watching(spawn, *arguments, watchpoints=1):
    recorder = start_sampling(spawn, "record", *arguments)
    wait_for(lambda: len(watchpoints_of(recorder)) == watchpoints, f"{watchpoints} watchpoints")
    await_main_loop(recorder)
    return recorder


class Restless:
    def __init__(self, spawn, prefix=()):
        self.process = spawn(*prefix, *lua_command(ABORTS / "restless.lua"), stdin=subprocess.PIPE)
        self.pid = self.process.pid
        self.do("flush", 0)

    def do(self, what, count):
        print(what, count, file=self.process.stdin, flush=True)
        return float(self.process.stdout.readline())


@pytest.mark.parametrize("build", LUAJIT_BUILDS)
def test_a_brief_run_matches_jit_attach(tmp_path, build):
    output = vmtop("record", "-o", tmp_path / "run", "--",
                   *lua_command(ABORTS / "variety.lua", build=build)).stderr
    aborts, flushes = witnessed(output)
    facts = document(tmp_path / "run")
    seen = counted(facts)
    if build not in INTERPRETERS:
        # A host runs Lua of its own before the witness is there.
        files = {abort[1] for abort in aborts} - {"string"}
        seen, aborts = (Counter({abort: count for abort, count in counts.items()
                                 if abort[1] in files}) for counts in (seen, aborts))
    assert seen == aborts
    assert {abort[0] for abort in aborts} >= {0, 7, 15}
    assert any(abort[1].startswith("freed") for abort in aborts)
    assert facts["watched"] and facts["from_start"] and "at_least" not in facts
    assert sum(facts["flushes"].values()) == flushes
    assert facts["flushes"]["call"] == 163 and facts["flushes"]["traces"]
    lines = (ABORTS / "variety.lua").read_text().splitlines()
    details = {lines[entry["at"] - 1].rpartition("-- ")[2]: entry.get("detail")
               for entry in facts["aborts"]
               if entry["file"].endswith("variety.lua") and entry["reason"] in (7, 15)}
    assert (details["closure"], details["variant"]) == ("FNEW", "ffi.typeof")


def test_workers_that_nginx_forks_later_are_watched(spawn, nginx, tmp_path):
    server = nginx(f"""location / {{ content_by_lua_block {{
        local witness = dofile("{ABORTS}/witness.lua")
        loadfile("{ABORTS}/closures.lua")()
        jit.flush()
        witness.testify(ngx.print)
    }} }}""")
    [first] = server.workers()
    recorder = start_watching(spawn, "-p", server.pid, "-o", tmp_path / "run", watchpoints=2)
    before = watchpoints_of(recorder)
    os.kill(first, signal.SIGQUIT)
    [second] = wait_for(lambda: set(server.workers()) - {first}, "a new worker")
    wait_for(lambda: len(watchpoints_of(recorder) - before) == 1, "its watchpoint")
    await_main_loop(recorder)
    with urllib.request.urlopen(server.url) as response:
        aborts, flushes = witnessed(response.read().decode())
    interrupt(recorder)
    facts = documents(tmp_path / "run")[second]
    assert aborts and {abort: count for abort, count in counted(facts).items()
                       if abort[1] == "closures.lua"} == aborts
    assert facts["flushes"]["call"] == flushes == 1
    assert "at_least" not in facts


def test_rotated_files_each_count_their_own_time_and_add_up(spawn, tmp_path):
    target = Restless(spawn)
    target.do("abort", 5)
    target.do("flush", 100)
    recorder = start_watching(spawn, "-p", target.pid, "--rotate", 1, "-o", tmp_path / "run.pb.gz")
    target.do("flush", 7)
    target.do("abort", 20)
    wait_for(lambda: len(list(tmp_path.glob("run*"))) >= 2, "a second file")
    target.do("flush", 11)
    target.do("abort", 20)
    interrupt(recorder)
    files = sorted(tmp_path.glob("run*"))
    parts = [document(file) for file in files]
    assert sum(part["flushes"]["call"] for part in parts) == 18
    assert parts[0]["flushes"]["call"] <= 7
    inputs = [word for file in files for word in ("-i", file)]
    vmtop("report", *inputs, "--format", "pprof", "-o", tmp_path / "all")
    whole = document(tmp_path / "all")
    assert whole["flushes"]["call"] == 18 and not whole["from_start"] and "at_least" not in whole
    assert counted(whole) and counted(whole) == sum(map(counted, parts), Counter())

    vmtop("record", "--backend", "poll", "--duration", 0.1, "-p", target.pid,
          "-o", tmp_path / "polled")
    assert document(tmp_path / "polled") == {"watched": False, "why_not": "poll"}
    vmtop("report", *inputs, "-i", tmp_path / "polled", "--format", "pprof", "-o", tmp_path / "all")
    assert document(tmp_path / "all") == {**whole, "at_least": "merged"}


def test_the_kernel_enforces_the_cap_while_vmtop_is_stopped(spawn, tmp_path):
    target = Restless(spawn)
    recorder = start_watching(spawn, "-p", target.pid, "-o", tmp_path / "run")
    stop(recorder)
    capped = target.do("flush", HITS_AT_ONCE)
    # A flush is far cheaper than a hit, so it shows that the watchpoint has stopped trapping.
    assert min(target.do("flush", HITS_AT_ONCE) for _ in range(3)) < capped / 3
    recorder.send_signal(signal.SIGCONT)
    interrupt(recorder)
    facts = document(tmp_path / "run")
    assert facts["at_least"] in ("rate", "room")
    assert 0 < facts["flushes"]["call"] <= HITS_AT_ONCE


def test_a_thread_that_keeps_switching_loses_its_watchpoint(spawn, tmp_path):
    """The counts stay exact for as long as its compiler does nothing."""
    target = Restless(spawn, prefix=ONE_CPU)
    target.do("fork_echo", 1)
    settled, aborting = (
        start_watching(spawn, "-p", target.pid, "--no-children", "-o", tmp_path / name)
        for name in ("settled", "aborting"))

    def is_stopped_at_rest(recorder):
        recorder.send_signal(signal.SIGCONT)
        target.do("switch", SWITCHES_AT_ONCE)
        stop(recorder)
        return not watchpoints_of(recorder)

    wait_for(lambda: is_stopped_at_rest(settled))
    settled.send_signal(signal.SIGCONT)
    interrupt(settled)
    wait_for(lambda: is_stopped_at_rest(aborting))
    target.do("abort", 200)
    aborting.send_signal(signal.SIGCONT)
    interrupt(aborting)
    assert "at_least" not in document(tmp_path / "settled")
    assert document(tmp_path / "aborting")["at_least"] == "switches"


@pytest.mark.parametrize("threads, vms, gap", ((3, 2, None), (1, 6, "registers")))
def test_each_thread_has_four_registers_for_its_vms(spawn, tmp_path, threads, vms, gap):
    host = compile_c("aborts/many_vms.c", tmp_path / "host", luajit="luajit")
    target = wait_until_busy(spawn(host, threads, vms, stdin=subprocess.PIPE))
    watched = threads * min(vms, 4)
    recorder = start_watching(spawn, "-p", target.pid, "-F", 997, "-o", tmp_path / "run",
                              watchpoints=watched)
    print(file=target.stdin, flush=True)
    for _ in range(threads):
        assert target.stdout.readline() == "flushed\n"
    interrupt(recorder)
    facts = document(tmp_path / "run")
    assert facts["flushes"]["call"] == 10 * watched
    assert facts.get("at_least") == gap


def test_a_paused_command_goes_on_if_vmtop_is_killed(spawn, tmp_path):
    """The shell's exec pauses it, and a stopped vmtop cannot end that pause."""
    recorder = spawn(VMTOP, "record", "-o", tmp_path / "run", "--", "sh", "-c",
                     'echo ready; read line; exec "$@"', "sh",
                     *lua_command(ABORTS / "closures.lua"), stdin=subprocess.PIPE)
    assert recorder.stdout.readline() == "ready\n"
    [command] = children(recorder.pid)
    stop(recorder)
    print(file=recorder.stdin, flush=True)
    await_stop(command)
    recorder.kill()
    assert recorder.stdout.read() == "finished\n"


def test_the_pause_at_a_new_vm_is_not_called_compiled_code():
    """The command is stopped in its first call into the VM, which most runs have a sample of."""
    for _ in range(4):
        assert report("-F", 9999, "--", program("luajit"), "-e", "x = 1")["states"]["N"] == 0
