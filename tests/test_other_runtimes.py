# SPDX-License-Identifier: GPL-2.0-only
"""CPython and Nim under the commands that were made for LuaJIT."""
import subprocess
import urllib.request

import pytest

from harness import VMTOP, lua_command, report, vmtop, wait_for, wait_until_busy
from shapes import nim_shape, python, python_shape, total

pytest_plugins = ["tmux_terminal"]


@pytest.fixture(params=("CPython", "Nim"))
def target(request, spawn):
    command = python_shape("3.13", "split", 100) if request.param == "CPython" else \
        nim_shape("2-threads", "split", 100)
    process = wait_until_busy(spawn(*command), 0.1)
    process.title = request.param
    return process


def test_screen_speaks_the_runtimes_terms(terminal, target):
    foreign = ("JIT", "Lua", "jit.zone", "Compiled" if target.title == "CPython" else "Interpreted")
    terminal.start("-d", "0.1", "-p", target.pid, size=(100, 60))
    terminal.expect(f"· {target.title} ", r"shapes\.\w+:heavy", "Modules", without=foreign)
    terminal.press("?").expect("C functions.* that (Python|Nim) called", without=foreign[1:])
    terminal.quit()


def test_list_dump_doctor_and_views(target):
    assert "split" in vmtop("dump", "-p", target.pid).stdout
    assert "its stacks can be read" in vmtop("doctor", "-p", target.pid, status=None).stdout
    assert target.title in vmtop("list", "-p", target.pid).stdout
    assert f"{target.title} has no zones" in \
        vmtop("report", "--view", "zones", "-p", target.pid, "--duration", 0.1).stdout


def test_serve(spawn, target):
    server = spawn(VMTOP, "serve", "--listen", 0, "-p", target.pid, stderr=subprocess.PIPE)
    url = server.stderr.readline().split()[-1].rstrip("/")
    state = b'state="I"' if target.title == "CPython" else b'state="N"'
    local = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def is_counted():
        with local.open(url + "/metrics") as response:
            return any(line.startswith(b"vmtop_cpu_seconds_total") and state in line
                       and float(line.split()[-1]) > 0 for line in response)
    wait_for(is_counted)
    server.terminate()
    assert server.wait(60) == 0


def test_three_runtimes_in_one_profile():
    script = "import subprocess as s, sys\nfor command in sys.argv[1:]: s.run(command.split('|'))"
    commands = (lua_command("zones.lua", 0.2), nim_shape("1.6", "names", 0.2),
                python_shape("3.12", "builtin", 0.2))
    profile = report("--", *python("3.11"), "-c", script,
                     *("|".join(map(str, command)) for command in commands))
    assert min(total(profile, name) for name in ("burn", "größe", "builtin")) > 10
