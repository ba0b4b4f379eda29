# SPDX-License-Identifier: GPL-2.0-only
"""Tarantool, with fibers that work on a real space."""
import pytest

from harness import (compile_c, fetch, lua_command, once_attached, report, report_with_truth,
                     wait_for)
from servers import SERVERS, json_of, line_of, places


def fibers(seconds):
    return lua_command(SERVERS / "fibers.lua", seconds, build="tarantool")


@pytest.mark.once
def test_each_fiber_has_its_share(backend, tmp_path, close_to):
    result, truth = report_with_truth("--backend", backend, "-F", 997, "--", *fibers(3),
                                      cwd=tmp_path)
    totals = {function["name"]: function["total"] for function in result["functions"]
              if function["name"] in truth and function["file"].endswith("fibers.lua")}
    assert {name: 100 * total / sum(totals.values())
            for name, total in totals.items()} == close_to(truth)
    assert once_attached(result)["incomplete"] < 0.02 * result["samples"]


def test_c_code_straight_after_a_switch_is_its_fibers(spawn, tmp_path):
    module = compile_c("vms/switch.c", tmp_path / "switch.so", "-shared", "-fPIC",
                       f"-I{fetch('luajit')}/usr/include/luajit-2.1")
    server = spawn(*lua_command("vms/switch.lua", module, build="tarantool"), cwd=tmp_path)
    assert server.stdout.readline() == "ready\n"
    result = report("--backend", "bpf", "-F", 2999, "--duration", 1, "-p", server.pid)
    totals = {function["name"]: function["total"] for function in result["functions"]}
    assert result["states"]["host"] < 0.05 * result["samples"]
    assert min(totals["small"], totals["large"]) > 0.35 * result["samples"]


def test_an_idle_server_shows_its_threads_and_its_waiting_fibers(spawn, tmp_path):
    server = spawn(*fibers(0), cwd=tmp_path)
    assert server.stdout.readline() == "ready\n"
    process = wait_for(lambda: (process := json_of(
        "dump", "--coroutines", "-p", server.pid)["processes"][0])
        and all(stack["state"] == "host" for stack in process["stacks"]) and process)
    assert {"iproto", "wal"} <= {stack["thread_name"] for stack in process["stacks"]}
    assert process["stacks"][-1]["activity"] == "idle"
    group = process["coroutines"][0]
    assert (group["count"], group["kind"]) == (25, "fiber")
    assert places(group)[0] == ("fibers.lua", line_of("fibers.lua", "JOB"))
