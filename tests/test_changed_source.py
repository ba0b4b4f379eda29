# SPDX-License-Identifier: GPL-2.0-only
"""Annotation notices a source file that is no longer the one that was loaded."""
import os
import shutil
import time

import pytest

from harness import children, fetch, program, vmtop, wait_for
from shapes import python

pytest_plugins = ["tmux_terminal"]

CHANGED = "has changed since it was loaded"
TOUCHED = "still fit the code that ran"
HOT = "% 7"
SOURCES = {
    "app.lua": """\
local limits = { rounds = 1e5 }

local function work()
  local sum = #{}
  for i = 1, limits.rounds do
    sum = sum + i % 7 + math.pi
  end
  return sum
end

print("ready")
io.stdout:flush()
while true do work() end
""",
    "app.py": """\
import os, sys

def work():
    total = 0
    for i in range(100000):
        total = total + i % 7
    return total

print("ready", flush=True)
if sys.argv[1:] and sys.stdin.readline() and os.fork():
    os.wait()
while True: work()
"""}
INTERPRETERS = {"luajit": "app.lua", "3.11": "app.py", "3.13": "app.py"}


@pytest.fixture
def start(spawn, tmp_path):
    """start(interpreter) gives a process, and a file that is clearly older than it."""
    def start(interpreter="luajit", *arguments):
        source = tmp_path / INTERPRETERS[interpreter]
        source.write_text(SOURCES[source.name])
        time.sleep(0.04)
        command = python(interpreter) if source.suffix == ".py" else (program("luajit"), "-joff")
        target = spawn(*command, source, *arguments, stdin=-1)
        assert target.stdout.readline() == "ready\n"
        time.sleep(0.04)
        return target, source
    return start


def sampling(pid):
    return ("-p", pid, "-F", 997, "--duration", 0.2)


def annotated(*arguments):
    return vmtop("report", "--mode", "a", *arguments).stdout


def assert_refused(text):
    assert CHANGED in text and HOT not in text and "% | (line 6)" in text


def assert_shown(text, is_touched=False):
    assert CHANGED not in text and (TOUCHED in text) == is_touched
    assert any(HOT in line and "% |" in line for line in text.splitlines())


def move_the_hot_line(source):
    lines = source.read_text().splitlines(keepends=True)
    source.write_text("".join([*lines[:4], "\n", *lines[4:]]))


@pytest.mark.parametrize("interpreter", INTERPRETERS)
def test_a_file_that_was_touched_and_then_edited_before_sampling(start, interpreter):
    target, source = start(interpreter)
    assert_shown(annotated(*sampling(target.pid)))
    source.touch()
    assert_shown(annotated(*sampling(target.pid)), is_touched=True)
    move_the_hot_line(source)
    assert_refused(annotated(*sampling(target.pid)))


def test_a_replacement_that_keeps_an_old_time(start, tmp_path):
    target, source = start()
    (tmp_path / "new").write_text("-- A comment.\n" + source.read_text())
    os.utime(tmp_path / "new", (1, 1))
    (tmp_path / "new").rename(source)
    assert_refused(annotated(*sampling(target.pid)))


def test_counted_allocations_notice_too(start):
    target, source = start()
    move_the_hot_line(source)
    text = annotated("-e", "alloc", "-p", target.pid, "--duration", 0.2)
    assert CHANGED in text and "local sum" not in text


def test_a_fork_has_the_code_that_its_parent_loaded(start):
    target, source = start("3.11", "fork")
    move_the_hot_line(source)
    time.sleep(0.04)
    print(file=target.stdin, flush=True)
    assert_refused(annotated(*sampling(wait_for(lambda: children(target.pid))[0])))


@pytest.mark.parametrize("interpreter", ("luajit", "3.13"))
def test_a_recording_notices_any_later_edit(start, tmp_path, interpreter):
    target, source = start(interpreter)
    vmtop("record", *sampling(target.pid), "-o", tmp_path / "saved.pb.gz")
    reading = ("-i", tmp_path / "saved.pb.gz", "--source-dir", tmp_path)
    source.touch()
    assert_shown(annotated(*reading))
    source.write_text(source.read_text().replace(HOT, "% 9"))
    assert_refused(annotated(*reading))


def test_a_copy_serves_where_the_file_was_edited_before_recording(start, tmp_path):
    target, source = start()
    (tmp_path / "copy").mkdir()
    shutil.copy(source, tmp_path / "copy")
    move_the_hot_line(source)
    vmtop("record", *sampling(target.pid), "-o", tmp_path / "saved.pb.gz")
    reading = ("-i", tmp_path / "saved.pb.gz", "--source-dir")
    assert_refused(annotated(*reading, tmp_path))
    assert_shown(annotated(*reading, tmp_path / "copy"), is_touched=True)


@pytest.mark.once
def test_no_file_of_a_large_program_is_refused_for_being_touched(tmp_path):
    modules = tmp_path / "5.1"
    shutil.copytree(fetch("luacheck") / "usr/share/lua/5.1", modules)
    touch_and_run = f'sleep 0.05; find {modules} -type f -exec touch {{}} +; exec "$@"'
    text = vmtop("report", "--mode", "am0", "-F", 4999, "--", "sh", "-c", touch_and_run, "sh",
                 program("luacheck"), "--no-cache", "-qqq", modules / "luacheck/stages",
                 env={"LUA_PATH": f"{modules}/?.lua;{modules}/?/init.lua"}, status=None).stdout
    assert text.count(TOUCHED) > 10 and CHANGED not in text


def test_the_screen_says_so(start, terminal):
    target, source = start()
    move_the_hot_line(source)
    terminal.start("-p", target.pid, size=(160, 40)).expect("work")
    terminal.press("Enter").expect("The file has changed since", without=[HOT])
