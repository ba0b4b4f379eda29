# SPDX-License-Identifier: GPL-2.0-only
"""However vmtop is ended, it does end, and leaves nothing behind."""
import fcntl
import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import NOBODY, VMTOP, children, lua_command, vmtop, wait_for
from tmux_terminal import alive, terminal  # noqa: F401


def is_blocked_writing(pid):
    return Path(f"/proc/{pid}/syscall").read_text().split()[0] == "1"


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
    wait_for(lambda: children(profiler.pid) and is_blocked_writing(profiler.pid))
    [command] = children(profiler.pid)
    profiler.terminate()
    assert profiler.wait(30) == 1 and not alive(command)
    assert "nothing was reading" in profiler.stderr.read()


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
