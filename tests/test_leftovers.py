# SPDX-License-Identifier: GPL-2.0-only
"""However vmtop is ended, it does end, and leaves nothing behind."""
import contextlib
import fcntl
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import NOBODY, VMTOP, children, lua_command, program, vmtop, wait_for
from tmux_terminal import alive, state, terminal  # noqa: F401

WRITE, CLOCK_NANOSLEEP = "1", "230"


def system_call(pid):
    """The number of the call in which a process is blocked."""
    return Path(f"/proc/{pid}/syscall").read_text().split()[0]


@pytest.fixture
def family(tmp_path, monkeypatch):
    """family() gives {pid: name} of the test's live processes, wherever they have moved to."""
    def members():
        found = {}
        for folder in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if f"FAMILY={tmp_path}\0".encode() in (folder / "environ").read_bytes():
                    found[int(folder.name)] = (folder / "comm").read_text().strip()
        return found

    monkeypatch.setenv("FAMILY", str(tmp_path))
    yield members
    for pid in members():
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_kill_continues_what_vmtop_paused_and_nothing_else(kill, family, spawn):
    script = """sh -c 'echo $$; exec sleep 100 >&-' &
                read go
                sh -c 'echo $$; read go; exec echo continued'
                wait"""
    profiler = spawn(VMTOP, "record", "-e", "alloc", "-o", "/dev/null", "--",
                     "setsid", "sh", "-c", script, stdin=subprocess.PIPE)
    bystander = int(profiler.stdout.readline())
    wait_for(lambda: system_call(bystander) == CLOCK_NANOSLEEP and state(bystander) == "S")
    # vmtop continues processes in turn, so after this it has finished with the bystander.
    print(file=profiler.stdin, flush=True)
    paused = int(profiler.stdout.readline())
    for pid in bystander, profiler.pid:
        os.kill(pid, signal.SIGSTOP)
        wait_for(lambda: state(pid) == "T")
    print(file=profiler.stdin, flush=True)
    wait_for(lambda: state(paused) == "T")
    assert "resumer" in family().values()
    kill(profiler.pid, signal.SIGKILL)
    wait_for(lambda: "resumer" not in family().values() and not alive(paused), timeout=30)
    assert profiler.stdout.readline() == "continued\n" and state(bystander) == "T"


@pytest.mark.once
@pytest.mark.parametrize("delay", [0, 0.007, 0.03])
def test_a_shell_loop_runs_to_its_end_whenever_vmtop_is_killed(delay, family, spawn):
    loop = 'for i in $(seq 40); do "$0" -e "print($i)" & "$0" -e "x = {}"; wait; done'
    profiler = spawn(VMTOP, "record", "-e", "alloc", "-o", "/dev/null", "--",
                     "sh", "-c", loop, program("luajit"))
    assert profiler.stdout.readline() == "1\n"
    time.sleep(delay)
    profiler.kill()
    wait_for(lambda: not family(), timeout=30)
    assert profiler.stdout.read().split() == [str(i) for i in range(2, 41)]


def test_an_ordinary_end_leaves_no_process(family):
    vmtop("report", "-e", "alloc", "--", program("luajit"), "-e", "x = {}")
    assert family() == {}


@pytest.fixture
def full_pipe():
    """The end to write to, of a pipe that is full and that nobody reads."""
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    yield writer
    os.close(reader)
    os.close(writer)


@pytest.mark.parametrize("arguments", [("record", "--format", "jsonl"), ("-b", "-d", 0.2)],
                         ids=["jsonl", "batch"])
def test_sigterm_ends_a_run_whose_reader_has_stalled(arguments, full_pipe, spawn):
    profiler = spawn(VMTOP, *arguments, "--", *lua_command("states.lua", "N", 100),
                     stdout=full_pipe, stderr=subprocess.PIPE)
    wait_for(lambda: children(profiler.pid) and system_call(profiler.pid) == WRITE)
    [command] = children(profiler.pid)
    profiler.terminate()
    assert profiler.wait(30) == 1 and not alive(command)
    assert "nothing was reading" in profiler.stderr.read()


@pytest.mark.once
def test_sigterm_also_bounds_the_last_write_and_that_of_the_error(full_pipe, workload, spawn):
    profiler = spawn(VMTOP, "record", "--format", "jsonl", "--duration", 0.2, "-p",
                     workload("states.lua", "N", 100).pid, stdout=full_pipe, stderr=full_pipe)
    wait_for(lambda: system_call(profiler.pid) == WRITE)
    profiler.terminate()
    # A second after sampling has ended, the signal is simply fatal.
    assert profiler.wait(30) in (1, -signal.SIGTERM)


@pytest.mark.parametrize("sudo_command, inherited", [("/usr/bin/vmtop report", False),
                                                     ("/bin/bash", True)])
def test_roots_descriptors_do_not_pass_to_the_user_who_ran_sudo(sudo_command, inherited, tmp_path):
    with open(tmp_path / "secret", "w") as secret:
        result = vmtop("report", "--", "sh", "-c", "ls /proc/$$/fd; true", status=1, cwd="/",
                       pass_fds=[secret.fileno()],
                       env={"SUDO_UID": str(NOBODY), "SUDO_COMMAND": sudo_command})
        assert set(result.stderr.split("vmtop:")[0].split()) == \
            {"0", "1", "2", *[str(secret.fileno())] * inherited}


@pytest.mark.parametrize("number", [signal.SIGPIPE, signal.SIGPWR, signal.SIGRTMIN])
def test_any_fatal_signal_restores_the_terminal(terminal, workload, number):  # noqa: F811
    terminal.start("-p", workload("states.lua", "N", 100).pid).expect("q Quit")
    os.kill(terminal.pid, number)
    terminal.expect_restored(f"exit status {128 + number}$")
