# SPDX-License-Identifier: GPL-2.0-only
"""A wrong command line exits 2, says what is wrong, and starts nothing."""
import re

import pytest

from harness import ROOT, vmtop


@pytest.mark.parametrize("arguments, message", [
    (["-F", "0"], "-F takes a whole number from 1 to 10000, not '0'"),
    (["-F", "10001"], "from 1 to 10000, not '10001'"),
    (["-F", "99Hz"], "not '99Hz'"),
    (["-F", "-1"], "not '-1'"),
    (["-F", "18446744073709551617"], "from 1 to 10000"),
    (["--duration", "soon"], "--duration takes seconds"),
    (["--duration", "5s"], "not '5s'"),
    (["--duration", "nan"], "not 'nan'"),
    (["--duration", "inf"], "not 'inf'"),
    (["--duration=-1"], "not '-1'"),
    (["--duration="], "not ''"),
    (["--duration", "0"], "at least 0.001 seconds"),
    (["--backend", "dtrace"], "auto, kmod, bpf or poll, not 'dtrace'"),
    (["-e", "cycle"], "cpu, latency, alloc, calls or one of perf's events, not 'cycle'"),
    (["-e", "fault:u"], "one of perf's events, not 'fault:u'"),
    (["-e", "L1-dcache-loads-"], "one of perf's events, not"),
    (["-e", ""], "one of perf's events, not ''"),
    (["-e", "faults,cs"], "takes one event"),
    (["-e", "syscalls:sys_enter_*"], "takes one event"),
    (["-e", "faults", "-e", "cs"], "takes one value"),
    (["-e", "cycles:ppp"], "cycles takes the modifiers :u and :k"),
    (["-e", "sched:sched_switch:u"], "leave ':u' out"),
    (["-e", "absent/event=1/"], "has no PMU absent"),
    (["-e", "software/event=1/"], "'event=1' is none of the PMU's events"),
    (["-e", "faults", "-c", "0"], "-c takes a whole number from 1"),
    (["-e", "faults", "-c", "5", "-F", "5"], "either -c or -F"),
    (["-e", "calls", "-c", "5"], "leave out -c"),
    (["-c", "5"], "-c takes nanoseconds from 100000"),
    (["-p", "nginx"], "-p takes a whole number"),
    (["-p", "0"], "not '0'"),
    (["-p", "4294967297"], "not '4294967297'"),
    (["-p", ","], "-p takes a process id"),
    (["--name", "vmtop-absent"], "give only one of -p, --name, -a and -- COMMAND"),
    (["--frobnicate"], "unrecognized option '--frobnicate'"),
])
def test_bad_option(arguments, message, tmp_path):
    result = vmtop("report", *arguments, "--", "touch", "started", status=2, cwd=tmp_path,
                   env={"LC_ALL": "C"})
    assert message in result.stderr
    assert "vmtop report --help" in result.stderr
    assert result.stdout == ""
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("command", [[], ["record"], ["report"]])
def test_nothing_after_the_dashes(command):
    assert "give a command after --" in vmtop(*command, "--", status=2).stderr


def test_a_program_in_place_of_a_command():
    errors = vmtop("luajit", "app.lua", status=2).stderr
    assert "'luajit' is not a command" in errors
    assert "vmtop -- PROGRAM" in errors


def test_an_unknown_command_cannot_act_on_the_terminal():
    assert "\033" not in vmtop("\033[2J", status=2).stderr


def test_version():
    version = re.search(r"^VERSION := (.*)", (ROOT / "Makefile").read_text(), re.M)[1]
    assert vmtop("--version").stdout == f"vmtop {version}\n"
