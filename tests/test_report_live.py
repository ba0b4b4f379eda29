# SPDX-License-Identifier: GPL-2.0-only
"""vmtop report over a running target: exit statuses, the command's output, --per and stalls."""
import json
import os
import pty

import pytest

from harness import lua_command, program, report, vmtop
from hypervisor import undisturbed

SPIN = "local x = 0 while os.clock() < 0.2 do for i = 1, 1e5 do x = x + i % 7 end end "


def lua(code):
    return ("--", program("luajit"), "-e", SPIN + code)


@pytest.mark.parametrize("rule, own, status", [("G>99", 0, 0), ("G>99", 7, 7), ("N>1", 7, 3)])
def test_a_held_rule_outranks_the_commands_status(rule, own, status):
    assert "Compiled" in vmtop("report", "-F", 997, "--fail-if", rule, *lua(f"os.exit({own})"),
                               status=status).stdout


def test_a_piped_report_is_not_mixed_with_the_commands_output(tmp_path):
    result = vmtop("report", "--format", "json", *lua("print('hello')"))
    assert json.loads(result.stdout)["samples"] > 0 and "hello" in result.stderr
    assert vmtop("report", "-o", tmp_path / "out.json", *lua("print('hello')")).stdout == "hello\n"
    assert json.loads((tmp_path / "out.json").read_text())["samples"] > 0


def test_on_a_terminal_the_command_speaks_first():
    reader, terminal = pty.openpty()
    vmtop("report", "--view", "states", *lua("print('hello')"), stdout=terminal, stderr=terminal)
    assert os.read(reader, 4096).startswith(b"hello\r\nluajit (pid ")
    os.close(reader)
    os.close(terminal)


@pytest.mark.parametrize("option, value, status", [("-o", "absent/out", 1), ("--sort", "size", 2)])
def test_a_mistake_is_refused_before_the_run(option, value, status):
    result = vmtop("report", option, value, *lua("print('has run')"), status=status)
    assert "has run" not in result.stdout + result.stderr and value in result.stderr


def test_per_divides_a_whole_run_and_refuses_any_other(tmp_path):
    path = tmp_path / "run.pb.gz"
    undisturbed(lambda: vmtop("report", "-F", 997, "-o", path, *lua("while os.clock() < 1 do end")))
    found = report("-i", path, "--per", 8)
    assert 0 < found["per_op"] == pytest.approx((found["samples"] + found["lost"]) / 8)
    assert found["functions"][0]["self_per_op"] \
        == pytest.approx(found["per_op"] * found["functions"][0]["self_share"] / 100)
    assert "Samples/op" in vmtop("report", "-i", path, "--per", 8).stdout

    for cut in (("--duration", 0.3, "--", *lua_command("states.lua", "N", 100)), lua("error()")):
        assert "cut short" in vmtop("report", "--per", 8, *cut, status=1).stderr


def test_a_planted_stall_in_neovim_is_listed_first(tmp_path):
    (tmp_path / "typing.lua").write_text("""
        local function reindent() os.execute("sleep 0.6") return 1 end
        local keys = 0
        local function keystroke()
          keys = keys + 1
          if keys == 5 then reindent() end
          if keys == 10 then os.exit(0) end
          vim.defer_fn(keystroke, 100)
        end
        vim.defer_fn(keystroke, 300)""")
    found = report("--view", "stalls", "--", program("nvim"), "--headless", "--clean", "-n",
                   "-c", f"luafile {tmp_path}/typing.lua")
    stall = found["stalls"][0]
    assert found["wall"] and found["frequency"] == 997
    assert "typing.lua:reindent" in stall["stack"] and not stall["unfinished"]
    assert 550 < stall["length_ms"] < 1000 and stall["waiting_ms"] > 400
