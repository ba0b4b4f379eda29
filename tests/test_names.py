# SPDX-License-Identifier: GPL-2.0-only
"""A Lua function has the name that its definition gives it, by whichever way that is found.

workloads/names/chain.lua puts a module's functions on one stack, and prints their right names.
"""
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import WORKLOADS, folded, lua_command, vmtop

FORMS = WORKLOADS / "names/forms.lua"
HELD = WORKLOADS / "names/held.lua"


def right_names(output):
    return re.search(r"^names (.*)", output, re.M)[1].split()


def chained(names):
    """Picks the module's functions, each of which calls go(), from a stack that starts at its root.

    One that is shown by its line, or by a hash as stripped code is, becomes "-".
    """
    return [name if re.fullmatch(r"[a-z_][\w/]*", name, re.I) else "-"
            for name, callee in zip(names, names[1:]) if callee == "go"]


def dumped_names(target):
    output = json.loads(vmtop("dump", "-p", target.pid, "--format", "json").stdout)
    return [frame["name"] for frame in reversed(output["processes"][0]["stacks"][0]["frames"])]


@pytest.fixture
def names_in_dump(spawn):
    """Runs chain.lua, and gives the names that a dump shows and the right ones."""
    def dump(module, how, *chunk_name, build="luajit", once_loaded=lambda: None):
        target = spawn(*lua_command("names/chain.lua", module, how, 60, *chunk_name, build=build),
                       stderr=subprocess.PIPE)
        right = right_names(target.stderr.readline())
        once_loaded()
        return chained(dumped_names(target)), right
    return dump


@pytest.mark.parametrize("build", ["luajit", "tarantool", "conda-luajit"])
@pytest.mark.parametrize("way", [("file",), ("string",), ("string+parent", "=label")],
                         ids=lambda way: way[0])
def test_source_and_bytecode_agree_on_every_form(names_in_dump, way, build):
    shown, right = names_in_dump(FORMS, *way, build=build)
    assert shown == right


@pytest.mark.parametrize("build", ["luajit", "tarantool"])
def test_code_with_no_source_is_named_by_what_holds_it(names_in_dump, build):
    shown, right = names_in_dump(HELD, "string", "=label", build=build)
    assert shown == right


def test_stripped_code_is_named_by_the_source_beside_it(names_in_dump):
    shown, right = names_in_dump(FORMS, "stripped", f"@{FORMS.with_suffix('.bc')}")
    assert shown == right


def test_stripped_code_with_no_source_keeps_its_fields(names_in_dump):
    shown, right = names_in_dump(HELD, "stripped", "=label")
    of_locals = {"helper": "-", "inner": "-", "exported": "alias"}
    assert shown == [of_locals.get(name, name) for name in right]


@pytest.mark.parametrize("build", ["nvim", "conda-nvim"])
def test_the_modules_in_neovim_s_program_have_their_local_names(spawn, tmp_path, build):
    """The first build has them with their lines, and the second stripped."""
    script = tmp_path / "inspecting.lua"
    script.write_text("""
        local function stay() print("ready") while true do os.clock() end end
        vim.inspect({}, { process = stay })""")
    target = spawn(*lua_command(script, build=build))
    assert target.stdout.readline() == "ready\n"
    assert "processRecursive" in dumped_names(target)


def test_a_byte_order_mark_a_shebang_and_crlf(names_in_dump, tmp_path):
    module = tmp_path / "windows.lua"
    text = b"\xef\xbb\xbf#!/bin/lua function [[\n" + FORMS.read_bytes()
    module.write_bytes(text.replace(b"\n", b"\r\n"))
    shown, right = names_in_dump(module, "file")
    assert shown == right


def swap_two_functions(path):
    lines = path.read_text().splitlines(keepends=True)
    at = next(number for number, line in enumerate(lines) if "function by_owner" in line)
    lines[at - 1], lines[at] = lines[at], lines[at - 1]
    path.write_text("".join(lines))


def make_fifo(path):
    path.unlink()
    os.mkfifo(path)


def make_huge(path):
    os.truncate(path, 1 << 36)


@pytest.mark.parametrize("change", [swap_two_functions, make_fifo, make_huge])
def test_a_file_that_is_no_longer_the_source_is_not_believed(names_in_dump, tmp_path, change):
    module = Path(shutil.copy(HELD, tmp_path))
    shown, right = names_in_dump(module, "file", once_loaded=lambda: change(module))
    assert shown == right


def names_in_folded(output):
    stacks = (line.rsplit(" ", 1)[0].split(";") for line in output.splitlines())
    return chained([re.sub(r"^[^:]*:|:\d+$", "", label) for label in max(stacks, key=len)])


def test_a_recording_of_a_launched_command_keeps_the_names(backend, tmp_path):
    module, recording = shutil.copy(FORMS, tmp_path), tmp_path / "names.pb.gz"
    errors = vmtop("record", "-o", recording, "--backend", backend, "--",
                   *lua_command("names/chain.lua", module, "file", 0.5)).stderr
    os.unlink(module)
    shown = names_in_folded(vmtop("report", "-i", recording, "--format", "folded").stdout)
    assert shown == right_names(errors)


def test_counted_calls_have_the_names():
    result = vmtop("report", "-e", "calls", "--format", "folded", "--",
                   *lua_command("names/chain.lua", FORMS, "file", 0.3))
    assert names_in_folded(result.stdout) == right_names(result.stderr)


@pytest.mark.parametrize("source, frames", [
    ("\nlocal function run()\n each(function() end) end", ("app.lua:run", "app.lua:3")),
    ("\nlocal function moved()\n\n each(function() end) end", ("app.lua:2", "app.lua:3"))])
def test_source_dir_names_the_lines_of_perf_s_samples(source, frames, tmp_path):
    (tmp_path / "app.lua").write_text(source)
    script = tmp_path / "script.txt"
    script.write_text("luajit 142 [001] 44.094284: vmtop:sample: state=I traceno=0 zone=(none) "
                      "func=app.lua:3 stack=app.lua:0;app.lua:2;app.lua:3\n")
    assert folded("-i", script, "--source-dir", tmp_path) == {("app.lua:0", *frames): 1}
