# SPDX-License-Identifier: GPL-2.0-only
"""vmtop perf record without the module. unit/test_perf_arguments.c has the forms of its options."""
import os
import re
import shutil
import signal
import subprocess
from collections import Counter
from pathlib import Path
from urllib.request import urlopen

import pytest

import perf_report
from harness import (TIMEOUT, UNPRIVILEGED, VMTOP, WORKLOADS, children, folded, lua_command,
                     program, run, vmtop, wait_for)
from hypervisor import undisturbed
from perf_report import QUICKLY

RECORD = ("perf", "record", QUICKLY, "--no-buildid")
INLINED = ("branchless.lua:heavy", "branchless.lua:light")
# It says when it has used enough time to be in a recording, and goes on.
ENDLESS = """local function spin(n) for _ = 1, n do os.clock() end end
             spin(1e5) print("ready") io.flush() while true do spin(1e3) end"""


@pytest.fixture(autouse=True)
def private_home(tmp_path, monkeypatch):
    """perf keeps its build-id cache in HOME, and its recording in the current folder."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)


def self_counts(*options, **how):
    return perf_report.self_counts(run("perf", *perf_report.REPORT, *options, **how).stdout)


def stacks():
    """(pid, symbols from the root) of each sample that perf script prints."""
    output = run("perf", "script", "-F", "pid,ip,sym").stdout
    samples = (sample.strip().splitlines() for sample in output.strip().split("\n\n"))
    return [(int(head), [frame.split(None, 1)[1] for frame in reversed(frames)])
            for head, *frames in samples]


def has_ended(pid):
    return run("ps", "-o", "stat=", "-p", pid, status=None).stdout[:1] in ("", "Z")


def in_place_of_perf(folder, script):
    """The environment in which perf is this script, and $PERF is the real one."""
    (folder / "bin").mkdir()
    (folder / "bin/perf").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "bin/perf").chmod(0o755)
    return {"PATH": f"{folder}/bin:{os.environ['PATH']}", "PERF": shutil.which("perf")}


@pytest.mark.once
def test_perf_report_agrees_with_vmtop_report_here_and_on_another_machine(tmp_path):
    """With 10,000 samples each, the two shares differ by 0.6 points at one standard deviation."""
    script = Path(shutil.copy(WORKLOADS / "accuracy/branchless.lua", tmp_path))
    work = ("-F", 4999, "--", *lua_command(script, 2))

    def record():
        (tmp_path / "perf.data").unlink(missing_ok=True)
        return vmtop("perf", "record", QUICKLY, *work).stderr
    messages = undisturbed(record)
    assert "[ perf record: Captured" in messages and "Events" not in messages
    assert re.search(r"\nvmtop: gave \d+ .* Next: perf report\n\Z", messages)
    own = perf_report.leaves(undisturbed(lambda: folded(*work)))
    script.unlink()
    counts = self_counts()
    assert counts[INLINED[0]] > 2 * counts[INLINED[1]] > 0
    assert perf_report.shares(counts, INLINED) == \
        pytest.approx(perf_report.shares(own, INLINED), abs=5)
    assert [path.name for path in tmp_path.glob("perf.data*")] == ["perf.data"]

    away = tmp_path / "away"
    away.mkdir()
    (tmp_path / "perf.data").rename(away / "copy.data")
    shutil.rmtree(tmp_path / ".debug")
    there = {"cwd": away, "env": {"HOME": str(away)}}
    assert not self_counts("-i", "copy.data", **there)[INLINED[0]]
    vmtop("inject", "-i", "copy.data", **there)
    carried = self_counts("-i", "copy.data", **there)
    assert [carried[name] for name in INLINED] == [counts[name] for name in INLINED]


def test_every_event_of_a_brief_command_has_its_line():
    vmtop(*RECORD, "-m", 512, "-e", "syscalls:sys_enter_write",
          *lua_command("events/writes.lua", "io"))
    lines = (WORKLOADS / "events/writes.lua").read_text().splitlines()
    assert Counter(stack[1] for _, stack in stacks()) == {
        f"main chunk at writes.lua:{number}": int(marked[1]) for number, line in enumerate(lines, 1)
        if (marked := re.search(r"-- io (\d+)", line))}


def test_native_frames_are_over_the_lua_frames_of_a_running_process(workload):
    pid = workload("inlined.lua", TIMEOUT).pid
    vmtop(*RECORD, "-gp", pid, "--", "sh", "-c", f"""
        ticks() {{ cut -d ' ' -f 14 /proc/{pid}/stat; }}
        end=$(($(ticks) + 10)); while [ $(ticks) -lt $end ]; do sleep 0.02; done""")
    ending = re.compile(r";inlined.lua:heavy;heavy at inlined.lua:15;sin;_+sin\w*$")
    assert any(ending.search(";".join(stack)) for _, stack in stacks())
    assert not has_ended(pid)


def test_a_command_with_no_lua_keeps_its_streams_its_signals_and_its_status(tmp_path):
    (tmp_path / "perf.data").write_text("earlier")
    look = "cat; grep -E 'Sig(Blk|Ign)|Tracer' /proc/self/status; ls /proc/self/fd; exit 3"
    result = vmtop(*RECORD, "sh", "-c", look, input="typed\n", status=3)
    assert result.stdout == run("sh", "-c", look, input="typed\n", status=3).stdout
    assert "perf.data has only perf's own frames" in result.stderr
    assert (tmp_path / "perf.data.old").read_text() == "earlier"
    assert "cpu-clock" in run("perf", "evlist").stdout


def start_recording(spawn, **options):
    recorder = spawn(VMTOP, *RECORD, program("luajit"), "-e", ENDLESS, stderr=subprocess.PIPE,
                     **options)
    assert recorder.stdout.readline() == "ready\n"
    return recorder, children(recorder.pid)


@pytest.mark.parametrize("send, number", [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)])
def test_a_signal_ends_all_three_and_leaves_the_frames(spawn, send, number):
    recorder, started = start_recording(spawn)
    send(recorder.pid, number)
    assert recorder.wait(TIMEOUT) == -number
    assert len(started) == 2 and all(map(has_ended, started))
    assert any("(command line):spin" in stack for _, stack in stacks())


def test_after_kill_9_perf_finishes_its_file_and_the_command_runs_on(spawn):
    recorder, (command, perf) = start_recording(spawn)
    if "perf" in Path(f"/proc/{command}/comm").read_text():
        command, perf = perf, command
    recorder.kill()
    wait_for(lambda: has_ended(perf), "perf to end")
    assert run("ps", "-o", "stat=", "-p", command).stdout[0] in "RSD"
    assert sum(self_counts().values()) > 0


def test_after_kill_9_a_command_that_was_still_held_never_runs(spawn, tmp_path):
    recorder = spawn(VMTOP, *RECORD, "touch", "ran",
                     env=in_place_of_perf(tmp_path, "echo ready; exec sleep 1000"))
    assert recorder.stdout.readline() == "ready\n"
    started = children(recorder.pid)
    recorder.kill()
    wait_for(lambda: all(map(has_ended, started)), "perf and the command to end")
    assert len(started) == 2 and not (tmp_path / "ran").exists()


@pytest.mark.parametrize("options, how, status, message", [
    (["--bogus"], {}, 129, "unknown option `bogus'"),
    (["-e", "vmtop:sample"], {}, 1, "the vmtop module is not loaded"),
    (["--threads"], {}, 2, "--threads cannot work here"),
    (["-o", "missing/perf.data"], {}, 1, "cannot write to missing/perf.data"),
    (["-o", "/dev/full"], {}, 255, "perf ended with status 255"),
    ([], {"env": {"PATH": "/missing"}}, 1, "perf is not in PATH"),
    (["-o", "/dev/null"], {"prefix": UNPRIVILEGED, "cwd": "/"}, 1, "sudo"),
])
def test_a_recording_that_cannot_begin_does_not_run_the_command(options, how, status, message):
    result = vmtop(*RECORD, *options, "/bin/echo", "ran", status=status, **how)
    assert message in result.stderr and not result.stdout


def test_perfs_own_file_stays_if_the_disk_has_no_room_for_the_frames(tmp_path):
    """The script fills the disk once perf has ended, as vmtop then asks it to keep the names."""
    (tmp_path / "small").mkdir()
    env = in_place_of_perf(tmp_path,
                           '[ $1 = record ] || cat /dev/zero > small/rest; exec $PERF "$@"')
    result = run("unshare", "-m", "sh", "-c",
                 'mount -t tmpfs -o size=4m none small; "$@"; echo $?; cp small/data .',
                 "sh", VMTOP, *RECORD, "-o", "small/data", *lua_command("inlined.lua", 0.05),
                 env=env)
    assert "small/data is as perf wrote it" in result.stderr and result.stdout.endswith("\n1\n")
    assert sum(self_counts("-i", "data").values()) > 0


def test_new_workers_are_followed_and_those_that_perf_leaves_out_are_named(nginx, spawn):
    server = nginx("""location / { content_by_lua_block {
        local function burn() local stop = os.clock() + 0.1 while os.clock() < stop do end end
        burn() ngx.print(ngx.worker.pid()) } }""")
    old = server.workers()
    recorder = spawn(VMTOP, *RECORD, "-p", server.pid, "sh", "-c", "echo ready; read line",
                     stdin=subprocess.PIPE, stderr=subprocess.PIPE)
    assert recorder.stdout.readline() == "ready\n"
    server.master.send_signal(signal.SIGHUP)
    wait_for(lambda: (workers := server.workers()) and old[0] not in workers, "a new worker")
    with urlopen(server.url, timeout=TIMEOUT) as answer:
        worker = int(answer.read())
    _, errors = recorder.communicate("\n", TIMEOUT)
    assert recorder.returncode == 0 and f"give -p {server.pid},{old[0]} " in errors
    assert {pid for pid, stack in stacks() if any(":burn" in frame for frame in stack)} == {worker}


def test_the_whole_machine_with_a_command_that_goes_on_to_another_build(pid_namespace):
    second = lua_command("accuracy/branchless.lua", 0.2, build="luajit2")
    first = f"""local ffi = require("ffi")
        ffi.cdef("int execl(const char *, const char *, ...)")
        local function before() while os.clock() < 0.05 do end end
        before()
        ffi.C.execl("{second[0]}", "luajit2", "{second[1]}", "{second[2]}", nil)"""
    vmtop(*RECORD, "-a", "--", program("luajit"), "-e", first, prefix=pid_namespace)
    frames = {frame for _, stack in stacks() for frame in stack}
    assert {"(command line):before", *INLINED} <= frames
