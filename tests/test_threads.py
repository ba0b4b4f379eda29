# SPDX-License-Identifier: GPL-2.0-only
"""Threads by name, and -t as a target and as a filter."""
import json
import os
import subprocess
from pathlib import Path

import pytest

from harness import compile_c, report, vmtop
from servers import json_of, start_sampling

pytest_plugins = ["tmux_terminal"]

BRIEFLY = ("-F", 997, "--duration", 0.3)


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    return compile_c("threads/named.c", tmp_path_factory.mktemp("threads") / "game",
                     luajit="luajit")


@pytest.fixture
def game(spawn, host):
    """The running workload, with the ids of its threads `render` and `mixer`."""
    process = spawn(host, stdin=subprocess.PIPE)
    assert process.stdout.readline() == "ready\n"
    listed = json_of("dump", "-p", process.pid)["processes"][0]["stacks"]
    tids = {stack["thread_name"]: stack["tid"] for stack in listed}
    process.render, process.mixer = tids["render"], tids["mixer"]
    return process


def cpu_seconds(tid):
    return int(Path(f"/proc/{tid}/task/{tid}/schedstat").read_text().split()[0]) / 1e9


def test_a_recording_names_its_threads_and_is_narrowed_to_some(game, tmp_path):
    path = tmp_path / "game.pb.gz"
    vmtop("record", *BRIEFLY, "-p", game.pid, "-o", path)
    whole = report("-i", path, "--view", "threads")
    rows = {row["tid"]: row for row in whole["threads"]}
    assert (rows[game.render]["name"], rows[game.mixer]["name"]) == ("render", "mixer")
    others = [row["name"] for tid, row in rows.items() if tid not in (game.render, game.mixer)]
    assert set(others) == {"job"} and len(others) > 2
    assert sum(row["samples"] for row in rows.values()) == whole["samples"]
    assert {row["pid"] for row in rows.values()} == {game.pid}

    both = report("-i", path, "-t", f"{game.render},{game.mixer}")
    assert both["samples"] == rows[game.render]["samples"] + rows[game.mixer]["samples"]
    assert both["cpu_seconds"] is None and whole["cpu_seconds"] > 0
    compared = json_of("diff", path, path, "-t", game.mixer)
    assert compared["after"]["samples"] == rows[game.mixer]["samples"]
    assert "no sample of thread 1:" in vmtop("report", "-i", path, "-t", 1, status=1).stderr
    assert "neither profile" in vmtop("diff", path, path, "-t", 1, status=1).stderr


def test_a_thread_is_a_target_with_its_own_cpu_time(game, backend):
    before = cpu_seconds(game.mixer)
    result = report(*BRIEFLY, "--backend", backend, "-t", game.mixer, "--view", "threads")
    used = cpu_seconds(game.mixer) - before
    assert [(row["tid"], row["name"]) for row in result["threads"]] == [(game.mixer, "mixer")]
    assert 0 < result["cpu_seconds"] <= used
    # Were the other threads' time owed too, several times as many would be lost.
    assert result["lost"] < result["samples"]


def test_a_run_ends_with_its_threads(game, spawn):
    sampling = start_sampling(spawn, "report", "--format", "json", "--duration", 600,
                              "-t", game.mixer)
    game.stdin.close()
    assert json.loads(sampling.communicate(timeout=60)[0])["duration"] < 60


def test_dump_shows_only_the_chosen_threads(game):
    [process] = json_of("dump", "-p", game.pid, "-t", game.render)["processes"]
    assert [stack["thread_name"] for stack in process["stacks"]] == ["render"]
    assert f"is of process {game.pid}, which -p does not name" in vmtop(
        "dump", "-p", os.getpid(), "--no-children", "-t", game.render, status=1).stderr


def test_the_screen_narrows_to_a_thread(game, terminal):
    # The cursor starts on the busiest thread, which the first few samples may not show.
    terminal.start("-d", "0.1", "-F", 997, "-p", game.pid).expect(r"Samples ([2-9]\d\d|\d,)")
    terminal.press("H").expect(rf"^ +{game.render} +render +\d", "mixer")
    terminal.press("Enter").expect("Functions", f"Only thread {game.render}: ")
    terminal.press("Escape").expect("Functions", without=["Only thread"])
    terminal.quit()


@pytest.mark.parametrize("arguments, status, complaint", [
    (["-t", 2 ** 31 - 1], 1, "no such thread: 2147483647"),
    (["-t", "main"], 2, "-t takes a whole number"),
    (["-t", ","], 2, "-t takes a thread's id"),
    (["-t", 1, "-a"], 2, "-t names the target")])
def test_a_wrong_thread_is_refused(arguments, status, complaint):
    assert complaint in vmtop("report", *arguments, status=status).stderr
