# SPDX-License-Identifier: GPL-2.0-only
"""vmtop dump, on processes that are stuck at known lines."""
import signal

import pytest

from harness import (UNPRIVILEGED, compile_c, cpu_seconds, lua_command, vmtop, wait_for,
                     wait_until_busy)
from servers import SERVERS, await_system_call, json_of, line_of, places, start_stuck
from shapes import TRACED_NIMS, nim_shape

PAUSE = 34


def at(*marks):
    return [("stuck.lua", line_of("stuck.lua", mark)) for mark in marks]


def only_stack(dump):
    [process] = dump["processes"]
    [stack] = process["stacks"]
    return stack


def start_blocked(spawn, *arguments, **options):
    target = start_stuck(spawn, *arguments, **options)
    await_system_call(target.pid, PAUSE)
    return target


@pytest.mark.parametrize("way, state", [("compiled", "N"), ("interpreted", "I")])
def test_an_endless_loop_has_its_line(way, state, spawn):
    target = wait_until_busy(start_stuck(spawn, way), 0.05)
    dump = json_of("dump", "-p", target.pid)
    stack = only_stack(dump)
    assert (stack["tid"], stack["activity"], stack["state"]) == (target.pid, "running", state)
    assert stack["zones"] == ["request", "parse"]
    assert places(stack) == at("SPIN", "CALL")
    assert stack["registers"] and not dump["notes"]


def test_without_registers_a_compiled_loop_has_the_line_of_its_trace(spawn):
    target = wait_until_busy(start_stuck(spawn, "compiled", prefix=UNPRIVILEGED), 0.1)
    wait_for(lambda: only_stack(json_of("dump", "-p", target.pid, prefix=UNPRIVILEGED))["trace"])
    text = vmtop("dump", "-p", target.pid, prefix=UNPRIVILEGED).stdout
    assert f"The compiled code starts at {SERVERS}/stuck.lua:{at('SPIN')[0][1]}\n" in text
    assert "running, Compiled (N), trace 1\n    Zone: request > parse\n" in text
    assert "without its registers" in text and "sudo" in text


def test_a_stopped_process_stays_stopped(spawn):
    target = wait_until_busy(start_stuck(spawn, "compiled"), 0.05)
    target.send_signal(signal.SIGSTOP)
    await_system_call(target.pid, -1)
    used = cpu_seconds(target.pid)
    stack = only_stack(json_of("dump", "-p", target.pid))
    assert (stack["activity"], places(stack)) == ("stopped", at("SPIN", "CALL"))
    assert cpu_seconds(target.pid) == used


def test_a_blocked_call_and_the_coroutines_on_every_build(build, spawn):
    target = start_blocked(spawn, "blocked", 1000, build=build)
    [process] = json_of("dump", "--coroutines", "-p", target.pid)["processes"]
    stack = process["stacks"][0]
    assert (stack["activity"], stack["system_call"], stack["state"]) == ("blocked", "pause", "C")
    assert places(stack)[:2] == at("BLOCK", "CALL")
    groups = [(group["count"], group["kind"], places(group)[:1])
              for group in process["coroutines"] if group["kind"] != "fiber"]
    assert groups == [(750, "suspended", at("REPLY")), (250, "suspended", at("LOCK")),
                      (2, "new", at("NEW"))]


def test_coroutines_are_counted_while_the_collector_runs(spawn):
    target = wait_until_busy(start_stuck(spawn, "churn", 1000), 0.1)
    dump = wait_for(lambda: (dump := json_of("dump", "--coroutines", "--backend", "poll",
                                             "-p", target.pid))
                    and not any("kept changing" in note for note in dump["notes"]) and dump)
    assert [group["count"] for group in dump["processes"][0]["coroutines"]] == [750, 250, 2]


@pytest.mark.parametrize("link", ["address", "8"], ids=["circular", "wild"])
def test_a_broken_list_of_objects_is_reported(link, spawn, tmp_path):
    script = tmp_path / "broken.lua"
    script.write_text(f"""
        local ffi = require("ffi")
        ffi.cdef("int pause(void);")
        collectgarbage("stop")
        local object = {{}}
        local address = tonumber(("%p"):format(object), 16)
        ffi.cast("uint64_t *", address)[0] = {link}
        ffi.C.pause()""")
    target = spawn(*lua_command(script))
    await_system_call(target.pid, PAUSE)
    assert "coroutines may be missing" in vmtop("dump", "--coroutines", "-p", target.pid).stdout


def test_runaway_recursion_is_brief(spawn):
    text = vmtop("dump", "-p", start_blocked(spawn, "deep").pid).stdout
    assert "blocked in pause" in text and "more times)\n      ...\n" in text
    assert "(main chunk)" in text and len(text.splitlines()) < 20


def test_a_vm_that_is_idle_and_one_that_has_called_another(spawn, tmp_path):
    target = spawn(compile_c("servers/nested.c", tmp_path / "nested", luajit="luajit"))
    assert target.stdout.readline() == "ready\n"
    await_system_call(target.pid, PAUSE)
    stacks = json_of("dump", "-p", target.pid)["processes"][0]["stacks"]
    assert len({stack["vm"] for stack in stacks}) == 3
    assert sorted((stack["activity"], places(stack), stack["zones"]) for stack in stacks) == [
        ("blocked", [("inner.lua", 1)], []), ("blocked", [("outer.lua", 2)], []),
        ("idle", [], ["left open"])]


def test_each_thread_has_its_own_vm(spawn, tmp_path):
    target = wait_until_busy(spawn(compile_c("embedder.c", tmp_path / "host", luajit="luajit")))

    def files():
        stacks = json_of("dump", "-p", target.pid)["processes"][0]["stacks"]
        assert stacks[0]["state"] == "host" and len({stack["tid"] for stack in stacks[:4]}) == 4
        return {place[0] for stack in stacks[1:4] for place in places(stack)[:1]}
    # Now and then a thread is between two calls.
    wait_for(lambda: files() == {"red.lua", "green.lua", "blue.lua"})


def test_python(spawn, tmp_path):
    script = tmp_path / "waits.py"
    script.write_text("import signal\ndef wait():\n print(flush=True)\n signal.pause()\nwait()")
    target = spawn("/usr/bin/python3", script)
    target.stdout.readline()
    await_system_call(target.pid, PAUSE)
    dump = json_of("dump", "--coroutines", "-p", target.pid)
    assert places(only_stack(dump)) == [("waits.py", 4), ("waits.py", 5)]
    assert "cannot list the coroutines" in dump["notes"][0]


def test_nim(backend, spawn):
    target = wait_until_busy(spawn(*nim_shape(TRACED_NIMS[0], "split", 100)), 0.05)
    wait_for(lambda: any(frame["name"] in ("heavy", "light") and frame["current_line"]
                         for frame in only_stack(json_of("dump", "--backend", backend,
                                                         "-p", target.pid))["frames"]))
    assert json_of("list", "-p", target.pid)["processes"][0]["runtime"] == "nim"
    assert json_of("doctor", "-p", target.pid)["checks"][-1]["ok"]


def test_a_targets_text_cannot_drive_the_terminal(spawn, tmp_path):
    script = tmp_path / "hostile.lua"
    script.write_text(r"""
        local ffi = require("ffi")
        ffi.cdef("int pause(void); int prctl(int, const char *);")
        ffi.C.prctl(15, "\27[2J\255name")
        require("jit.zone")("\27]0;zone\7")
        loadstring("(...).C.pause()", "@\27[31mfile\255")(ffi)""")
    target = spawn(*lua_command(script))
    await_system_call(target.pid, PAUSE)
    for command in ("dump", "list", "doctor"):
        text = vmtop(command, "-p", target.pid).stdout
        assert "name" in text and "\33" not in text and "\7" not in text
        assert json_of(command, "-p", target.pid)["format"] == 1


def test_a_launched_command_is_dumped_and_ended():
    text = vmtop("dump", "--", *lua_command(SERVERS / "stuck.lua", "blocked")).stdout
    assert text.startswith("Process ") and "LuaJIT 2.1" in text


def test_bad_requests(spawn):
    assert "give a target" in vmtop("dump", status=2).stderr
    assert "text or json" in vmtop("dump", "-a", "--format", "svg", status=2).stderr
    assert "no LuaJIT VM" in vmtop("dump", "-p", spawn("sleep", 100).pid, status=1).stderr
