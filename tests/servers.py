# SPDX-License-Identifier: GPL-2.0-only
"""What the tests of servers share: dumps, marked lines, and samples as they arrive."""
import json
import signal
import threading
from pathlib import Path

from harness import VMTOP, WORKLOADS, lua_command, vmtop, wait_for

SERVERS = WORKLOADS / "servers"


def line_of(script, mark):
    """The number of the line that ends in "-- MARK"."""
    lines = (SERVERS / script).read_text().splitlines()
    [number] = [i for i, line in enumerate(lines, 1) if line.endswith(f"-- {mark}")]
    return number


def json_of(command, *arguments, **options):
    return json.loads(vmtop(command, "--format", "json", *arguments, **options).stdout)


def places(stack):
    """(file's base name, line) for each frame of a dumped stack that has one, innermost first."""
    return [(Path(frame["file"]).name, frame["current_line"]) for frame in stack["frames"]
            if frame["line"] or frame["current_line"]]


def await_system_call(pid, *numbers):
    wait_for(lambda: Path(f"/proc/{pid}/syscall").read_text().split()[0] in map(str, numbers),
             f"process {pid} to block")


def start_stuck(spawn, *arguments, build="luajit", prefix=(), **options):
    process = spawn(*prefix, *lua_command(SERVERS / "stuck.lua", *arguments, build=build),
                    **options)
    assert process.stdout.readline() == "ready\n"
    return process


def start_sampling(spawn, *arguments):
    """Starts vmtop, and returns once it first sleeps in its main loop."""
    process = spawn(VMTOP, *arguments, stderr=-1)
    await_system_call(process.pid, 7, 271)
    return process


def interrupt(process):
    process.send_signal(signal.SIGINT)
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    return output


class Stream:
    """A running `vmtop record --format jsonl`, and the samples that it has written so far."""

    def __init__(self, spawn, *arguments, prefix=()):
        self.process = spawn(*prefix, VMTOP, "record", "--format", "jsonl", "-o", "-", *arguments)
        self.samples = []
        self.reader = threading.Thread(target=self.read, daemon=True)
        self.reader.start()

    def read(self):
        try:
            for line in self.process.stdout:
                self.samples.append(json.loads(line))
        except ValueError:
            pass  # The test has ended, and closed the pipe or cut a line short.

    def pids_in(self, name):
        return {sample["pid"] for sample in list(self.samples)
                if any(frame["name"] == name for frame in sample["stack"])}

    def await_function(self, name):
        """The processes that have been seen in the function, once there is one."""
        return wait_for(lambda: self.pids_in(name), f"a sample in {name}")
