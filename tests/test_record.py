# SPDX-License-Identifier: GPL-2.0-only
"""vmtop record, however it ends."""
import json
import os
import pty
import re
import signal
import subprocess

import pytest

from harness import NOBODY, VMTOP, lua_command, program, report, run, truth, vmtop, wait_for


def samples_so_far(path):
    result = vmtop("report", "--format", "json", "-i", path, status=None)
    return result.returncode == 0 and json.loads(result.stdout)["samples"]


def is_cut_off(path):
    return any("cut off" in note for note in report("-i", path)["notes"])


@pytest.fixture
def target(workload):
    return workload("zones.lua", 100)


@pytest.mark.parametrize("arguments", (
    "-o x.json", "-o x.HTML", "-o x.svg", "-o x.csv", "-o x.folded", "-o x.txt",
    "-o x.json --format pprof", "-o x.jsonl --format pprof"))
def test_a_recording_never_takes_the_name_of_text(arguments, tmp_path):
    result = vmtop("record", *arguments.split(), "--", "touch", "ran", cwd=tmp_path, status=2)
    assert ".pb.gz" in result.stderr and not list(tmp_path.iterdir())


def test_the_name_can_ask_for_json_lines(tmp_path):
    path = tmp_path / "x.jsonl"
    vmtop("record", "-F", 997, "-o", path, "--", *lua_command("states.lua", "N", 0.1))
    assert [json.loads(line) for line in path.read_text().splitlines()]


def test_a_command_that_failed_is_not_a_whole_run(tmp_path):
    path = tmp_path / "failed.pb.gz"
    vmtop("record", "-o", path, "--", program("luajit"), "-e",
          "while os.clock() < 0.1 do end os.exit(7)", status=7)
    assert "failed" in vmtop("report", "-i", path, "--per", 1, status=1).stderr


@pytest.mark.once
def test_a_launched_command_is_recorded_to_its_end(backend, tmp_path, close_to):
    (tmp_path / "vmtop.pb.gz").write_text("earlier")
    result = vmtop("record", "--backend", backend, "-F", 997, "--",
                   *lua_command("zones.lua", 2), cwd=tmp_path)
    recorded = report(cwd=tmp_path)
    assert re.fullmatch(rf"vmtop: {recorded['samples']} samples in [\d.]+ s \({backend}.*\), "
                        r"written to vmtop.pb.gz\n", result.stderr)
    for zone, share in truth(result.stdout).items():
        assert 100 * recorded["zones"][zone] / recorded["samples"] == close_to(share)
    assert not is_cut_off(tmp_path / "vmtop.pb.gz")
    assert (tmp_path / "vmtop.pb.gz.old").read_text() == "earlier"


def test_the_commands_status_is_ours_and_its_output_spares_a_pipe(tmp_path):
    with (tmp_path / "piped").open("wb") as out:
        result = vmtop("record", "-o", "-", "--", program("luajit"), "-e",
                       "while os.clock() < 0.3 do end print('hello') os.exit(7)",
                       stdout=out, status=7)
    assert result.stderr.startswith("hello\n")
    assert samples_so_far(tmp_path / "piped") > 0


def test_a_failed_run_replaces_nothing(tmp_path):
    (tmp_path / "vmtop.pb.gz").write_text("earlier")
    assert " VM" in vmtop("record", "--", "true", cwd=tmp_path, status=1).stderr
    assert "cannot write to" in vmtop("record", "-o", "no/such", "--", "touch", "ran",
                                      cwd=tmp_path, status=1).stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "vmtop.pb.gz": "earlier"}


@pytest.mark.parametrize("ending", (signal.SIGINT, signal.SIGTERM, signal.SIGKILL))
def test_a_signal_loses_nothing_that_was_written(ending, target, spawn, tmp_path):
    path = tmp_path / "out"
    recorder = spawn(VMTOP, "record", "-p", target.pid, "-o", path)
    written = wait_for(lambda: samples_so_far(path))
    recorder.send_signal(ending)
    assert recorder.wait() == (-ending if ending == signal.SIGKILL else 0)
    assert samples_so_far(path) >= written
    assert is_cut_off(path) == (ending == signal.SIGKILL)
    assert target.poll() is None


@pytest.mark.once
def test_a_terminal_shows_progress(target, spawn):
    ours, theirs = pty.openpty()
    recorder = spawn(VMTOP, "record", "-p", target.pid, "-o", "/dev/null", stderr=theirs)
    os.close(theirs)
    shown = b""
    while b"Ctrl-C stops" not in shown:
        shown += os.read(ours, 100)
    assert re.search(rb"\r\x1b\[Kvmtop: \d+ samples in [\d.]+ s", shown)
    os.close(ours)
    recorder.terminate()
    assert recorder.wait() == 0


@pytest.mark.once
def test_a_full_disk_keeps_the_earlier_seconds(target, spawn, tmp_path):
    holder = spawn("unshare", "--mount", "sh", "-c",
                   'mount -t tmpfs -o size=4k full "$0" && echo ready && sleep 1000', tmp_path)
    assert holder.stdout.readline() == "ready\n"
    path = f"/proc/{holder.pid}/root{tmp_path}/out"
    result = vmtop("record", "-p", target.pid, "-F", 3000, "-o", path, status=1)
    assert "No space left on device" in result.stderr and "keeps what came before" in result.stderr
    assert samples_so_far(path) > 0 and is_cut_off(path)


def test_a_full_disk_does_not_end_a_launched_command():
    result = vmtop("record", "-o", "/dev/full", "--", *lua_command("zones.lua", 1.3), status=1)
    assert truth(result.stdout) and "No space left on device" in result.stderr


def test_jsonl_streams_until_the_pipe_closes(target, spawn):
    recorder = spawn(VMTOP, "record", "--format", "jsonl", "-p", target.pid,
                     stderr=subprocess.PIPE)
    samples = [json.loads(recorder.stdout.readline()) for _ in range(50)]
    recorder.stdout.close()
    assert (recorder.wait(), recorder.stderr.read()) == (-signal.SIGPIPE, "")
    assert {sample["pid"] for sample in samples} == {target.pid}
    assert min(sample["value"] for sample in samples) == 1
    assert sorted(samples, key=lambda sample: sample["time"]) == samples
    assert len({round(sample["time"] * 1e6) % 1000 for sample in samples}) > 10
    assert {"incomplete", "approximate", "by_order"} <= samples[0].keys()
    assert any(sample["zones"] == ["ai", "pathfinding"] and sample["zone"] == "pathfinding"
               and sample["state"] == "N" and sample["stack"][-1]["name"] == "burn"
               for sample in samples)


def test_rotation_keeps_the_last_files(target, tmp_path):
    others = {"app.pb.gz", "app-notes.pb.gz", "app-20200101T000001Z.pb.gz"}
    for name in (*others, "app-20200101T000000Z.pb.gz"):
        (tmp_path / name).touch()
    os.chown(tmp_path / "app-20200101T000001Z.pb.gz", NOBODY, NOBODY)
    vmtop("record", "-p", target.pid, "--rotate", 1, "--keep", 2, "--duration", 3,
          "-o", tmp_path / "app.pb.gz")
    names = {path.name for path in tmp_path.iterdir()}
    assert others < names and len(names - others) == 2
    for name in names - others:
        assert re.fullmatch(r"app-\d{8}T\d{6}Z\.pb\.gz", name)
        assert samples_so_far(tmp_path / name) > 0 and not is_cut_off(tmp_path / name)
        assert report("-i", tmp_path / name)["duration"] < 2.5
        run(program("pprof"), "-top", tmp_path / name)


@pytest.mark.parametrize("arguments, advice", (
    ((), "name a target"), (("luajit", "x.lua"), "put -- before it"),
    (("-p", os.getpid(), "--keep", 2), "--rotate"),
    (("-p", os.getpid(), "--rotate", 2, "-o", "-"), "name them with -o"),
    (("-p", os.getpid(), "--format", "svg"), "pprof, pyroscope or jsonl")))
def test_usage(arguments, advice):
    assert advice in vmtop("record", *arguments, status=2).stderr
