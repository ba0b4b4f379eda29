# SPDX-License-Identifier: GPL-2.0-only
"""--mode against the real luajit -jp, and where annotation may and may not read source."""
import json
import re
import shutil

import pytest

from harness import (UNPRIVILEGED, WORKLOADS, lua_command, program, report, run, vmtop,
                     wait_until_busy)

STEADY = WORKLOADS / "steady.lua"
TOLERANCE = 5
# LuaJIT samples on SIGPROF, which the kernel sends at most once a scheduler tick: too seldom for a
# short run. This has a precise timer send it every 211 us too, and ignores it outside the profile.
FAST_TIMER = """
    local ffi = require("ffi")
    ffi.cdef([[void *signal(int, intptr_t); int timer_create(int, int *, void **);
               int timer_settime(void *, int, long *, long *);]])
    local SIGPROF, SIG_IGN, CLOCK_MONOTONIC, timer = 27, 1, 1, ffi.new("void *[1]")
    ffi.C.signal(SIGPROF, SIG_IGN)
    assert(ffi.C.timer_create(CLOCK_MONOTONIC, ffi.new("int[16]", 0, 0, SIGPROF), timer) == 0)
    assert(ffi.C.timer_settime(timer[0], 0, ffi.new("long[4]", 0, 211e3, 0, 211e3), nil) == 0)"""
FIGURE = re.compile(r"^(?P<indent>  (?:--|<-|->) )?(?P<figure> *\d+)(?P<rest>%?(?:  | \| ).*)$")


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    path = tmp_path_factory.mktemp("modes") / "steady.pb.gz"
    vmtop("report", "-F", 4999, "-o", path, "--", program("luajit"), "-joff", STEADY, 1)
    return path


def luajit_prints(mode):
    return run(program("luajit"), "-joff", "-e", FAST_TIMER, f"-jp={mode}i1", STEADY, 0.4).stdout


def layout(text):
    """{each line, with its figure blanked, under its outer line: that figure}"""
    lines, outer = {}, ""
    for number, line in enumerate(text.splitlines()):
        if not (match := FIGURE.match(line)):
            lines[number, line] = 0
            continue
        indent, figure, rest = match.groups("")
        outer = outer if indent else rest
        # A share of 100 is a column wider than any other.
        lines[outer, indent, len(figure) - (figure == "100"), rest] = int(figure)
    return lines


@pytest.mark.once
@pytest.mark.parametrize("mode", (
    "f", "F", "l", "2", "F3", "-2", "l-3", "s", "-s", "s3", "pl", "pF", "v", "z", "vf", "fv", "zl",
    "lz", "zF2", "fl", "Fl", "r", "zfr", "a", "A", "ar", "fm50"))
def test_a_mode_prints_what_luajit_does(recording, mode):
    mode += "" if "m" in mode else "m10"
    theirs = layout(luajit_prints(mode))
    ours = layout(vmtop("report", "-i", recording, "--mode", mode, "--source-dir", "/").stdout)
    assert ours.keys() == theirs.keys() and ours
    if "r" not in mode:
        assert ours == pytest.approx(theirs, abs=TOLERANCE)


@pytest.mark.once
@pytest.mark.parametrize("mode", ("G", "FG", "lG"))
def test_graph_mode_prints_luajits_stacks(recording, mode):
    def main_stacks(text):
        # LuaJIT starts with the address of the C function that runs the script.
        lines = [line.rsplit(" ", 1) for line in text.splitlines()]
        whole = sum(int(count) for _, count in lines)
        return {tuple(stack.split(";")[-depth:]) for (stack, count), depth in zip(lines, (5, 4))
                if int(count) > whole / 10}

    ours = main_stacks(vmtop("report", "-i", recording, "--mode", mode).stdout)
    assert ours == main_stacks(luajit_prints(mode)) and len(ours) == 2


def test_an_interval_sets_the_frequency():
    found = report("--mode", "vi4", "--", *lua_command(STEADY, 0.2))
    assert found["frequency"] == 250 and found["mode"][0]["name"] == "Compiled"


def test_source_dir_takes_a_copy_however_it_was_saved(recording, tmp_path):
    annotate = ("report", "-i", recording, "--mode", "A", "--source-dir")
    (tmp_path / "steady.lua").write_bytes(
        b"\xef\xbb\xbf" + STEADY.read_bytes().replace(b"\n", b"\r\n"))
    assert vmtop(*annotate, tmp_path, text=False).stdout == vmtop(*annotate, "/", text=False).stdout

    (tmp_path / "steady.lua").write_text("-- \x1b[2J\n")
    text = vmtop(*annotate, tmp_path).stdout
    assert "\x1b" not in text and "shorter than the one that ran" in text


def test_root_does_not_follow_a_recordings_paths(recording, public_path):
    result = vmtop("report", "-i", recording, "--mode", "A", status=1)
    assert "--source-dir" in result.stderr and "function sum" not in result.stdout
    copy = shutil.copy(recording, public_path)
    assert "function sum" in vmtop("report", "-i", copy, "--mode", "A", prefix=UNPRIVILEGED).stdout


def posing_as(path, seconds=0.3):
    """A command whose hot code claims to come from `path`."""
    code = f"local x = 0 while os.clock() < {seconds} do for i = 1, 1e5 do x = x + i % 7 end end"
    return (program("luajit"), "-joff", "-e", f"loadstring({code!r}, {json.dumps(f'@{path}')})()")


def test_a_command_that_has_ended_is_annotated_from_its_own_folder(tmp_path):
    (tmp_path / "here.lua").write_text("the source\n")
    command = ("env", "-C", tmp_path, *posing_as("here.lua"))
    text = vmtop("report", "--mode", "a", "--", *command).stdout
    assert re.search(r"====== here.lua ======\n@@ 1 @@\n +\d+% \| the source\n", text)


def test_source_is_read_with_the_targets_rights(public_path):
    secret = public_path / "secret.lua"
    secret.write_text("hunter2\n")
    command = ("report", "--mode", "A", "--", *UNPRIVILEGED, *posing_as(secret))
    assert "hunter2" in vmtop(*command).stdout
    secret.chmod(0o640)
    result = vmtop(*command, status=1)
    assert "hunter2" not in result.stdout and "Permission denied" in result.stderr


@pytest.mark.parametrize("kind, words", [("pipe", "not a regular file"), ("large", "limit of 16"),
                                         ("proc", "not a regular file")])
def test_only_plain_files_of_bounded_size_are_read(tmp_path, kind, words):
    path = tmp_path / "odd.lua"
    run(*{"pipe": ("mkfifo",), "large": ("truncate", "-s", "1G"),
          "proc": ("ln", "-s", "/proc/version")}[kind], path)
    assert words in vmtop("report", "--mode", "a", "--", *posing_as(path), status=1).stderr


def test_source_is_read_inside_the_targets_root(spawn, tmp_path):
    (tmp_path / "app.lua").write_text("outside\n")
    (tmp_path / "real.lua").write_text("outside\n")
    # An absolute link must resolve in the target's mounts too.
    enter = (f"mount -t tmpfs none {tmp_path} && echo inside > {tmp_path}/real.lua && "
             f'ln -s {tmp_path}/real.lua {tmp_path}/app.lua && exec "$@"')
    command = posing_as(tmp_path / "app.lua", seconds=100)
    target = wait_until_busy(spawn("unshare", "--mount", "sh", "-c", enter, "sh", *command))
    text = vmtop("report", "-p", target.pid, "--duration", 0.5, "--mode", "A").stdout
    assert "| inside" in text and "outside" not in text
