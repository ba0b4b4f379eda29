# SPDX-License-Identifier: GPL-2.0-only
"""The names of all that is not an ordinary Lua function: C closures, builtins, modules and glue."""
import re
from collections import Counter

import pytest

from harness import WORKLOADS, compile_c, fetch, folded, lua_command, program
from servers import Stream

FOLDER = WORKLOADS / "c_names"
FAST = ("-F", 1999)


def callees(stacks):
    """{case: Counter of the frames that the case's own Lua function calls}, for rounds.lua."""
    cases = {}
    for stack, count in stacks.items():
        found = re.search(r";(\w+):0;\w+\.lua:[^;]+;([^;]+)", ";".join(stack))
        if found:
            cases.setdefault(found[1], Counter())[found[2]] += count
    return cases


def commonest_callees(stacks):
    return {case: counts.most_common(1)[0][0] for case, counts in callees(stacks).items()}


@pytest.fixture(scope="module")
def codec(tmp_path_factory):
    folder = tmp_path_factory.mktemp("codec")
    compile_c("c_names/module.c", folder / "codec.so", "-shared", "-fPIC", "-s",
              f"-I{fetch('luajit')}/usr/include/luajit-2.1")
    return folder


@pytest.mark.parametrize("backend, build", [("bpf", "luajit"), ("poll", "tarantool")])
def test_a_c_closure_has_the_name_that_its_author_gave_it(codec, backend, build):
    stacks = folded("--backend", backend, *FAST, "--",
                    *lua_command(FOLDER / "functions.lua", codec, 0.05, build=build))
    assert commonest_callees(stacks) == {
        "encode": "encode", "decode": "decode", "instance": "decode",
        "draw": "draw", "move": "move", "aliased": "checksum", "method": "close",
        "file": "codec.file.open", "socket": "codec.socket.open",
        "unheld": "unheld", "other_unheld": "other_unheld"}
    if backend == "bpf":
        # The function that encode wraps has no name, so its time is encode's own.
        assert {stack[-1] for stack in stacks if "encode" in stack} == {"encode"}


@pytest.mark.parametrize("backend, build", [("bpf", "luajit2"), ("poll", "luajit")])
def test_builtins_that_no_library_holds_have_names(backend, build):
    stacks = folded("--backend", backend, *FAST, "--",
                    *lua_command(FOLDER / "builtins.lua", 0.06, build=build))
    assert commonest_callees(stacks) == {
        "wrapped": "coroutine.wrap_aux", "matches": "string.gmatch_aux", "lines": "io.lines_aux",
        "method": "file:read", "metamethod": "__add", "preloaded": "table.new",
        "removed": "upper", "loader": "package.loader_preload"}


def write_plugin(path, functions, work):
    """A module that is slow both to parse and to run."""
    path.parent.mkdir(parents=True)
    path.write_text("local M = {}\n" + "".join(
        f"function M.f{i}(a, b) return a + b * {i} end\n" for i in range(functions)) + work)


@pytest.mark.parametrize("backend, how", [("bpf", "require"), ("bpf", "dofile"),
                                          ("bpf", "loadfile"), ("poll", "require")])
def test_parsing_and_running_a_module_have_its_name(tmp_path, backend, how):
    for number in 1, 2, 3:
        write_plugin(tmp_path / f"lua/plugin_{number}/init.lua", 400, "for _ = 1, 100000 do end")
    stacks = folded("--backend", backend, *FAST, "--",
                    *lua_command(FOLDER / "loading.lua", tmp_path, 3, how, 0.3))
    seen = Counter()
    for stack, count in stacks.items():
        found = re.search(r"truth_(\d):0;.*\((module|loading|parsing) plugin_(\d)", ";".join(stack))
        if found:
            seen[found.groups()] += count
    parts = "module", "loading" if how == "require" else "parsing"
    right = {(number, what, number) for number in "123" for what in parts}
    assert right <= set(seen)
    # A poll reads the stack and the name at two moments, between which it may be held up.
    wrong = sum(count for key, count in seen.items() if key not in right)
    assert wrong <= (seen.total() // 20 if backend == "poll" else 0), seen
    assert not any(frame.endswith("init.lua:0") for stack in stacks for frame in stack)


@pytest.mark.parametrize("build, setting", [("nvim", "nil"), ("conda-nvim", "vim.loader.enable()")])
def test_neovim_s_start_up_reads_by_plugin_and_by_vim_function(spawn, tmp_path, build, setting):
    work = """
        local stop = os.clock() + 0.04
        repeat
          for _ = 1, 10 do vim.fn.expand("~/x") vim.call("sha256", ("x"):rep(1000)) end
          vim.api.nvim_get_runtime_file("absent", true)
        until os.clock() > stop"""
    for name in "alpha", "beta":
        plugin = tmp_path / "pack/made/start" / name
        write_plugin(plugin / "lua" / name / "init.lua", 8000, work)
        write_plugin(plugin / "plugin/main.lua", 8000, f"require('{name}')")
    # Neovim stays, and keeps its code, so that it does not matter how late the samples are named.
    stream = Stream(spawn, *FAST, "--", "env", f"XDG_CACHE_HOME={tmp_path}/cache",
                    program(build), "--headless", "--clean", "-n",
                    "--cmd", "lua collectgarbage('stop') repeat until os.clock() > 0.1",
                    "--cmd", f"lua local _ = {setting}", "--cmd", f"set packpath^={tmp_path}")
    for name in "alpha", "beta":
        stream.await_function(f"(parsing {name}/plugin/main.lua)")
        stream.await_function(f"(loading {name})")
        stream.await_function(f"(module {name})")
    for name in "expand", "sha256", "nvim_get_runtime_file":
        stream.await_function(name)


def test_a_stored_function_of_tarantool_is_shown_without_its_glue(tmp_path):
    (tmp_path / "stored.lua").write_text("""
        box.cfg({ log = "log", wal_mode = "none" })
        jit.off()
        function total() for _ = 1, 200000 do end end
        box.schema.func.create("total")
        local stop = os.clock() + 0.1
        repeat box.func.total:call() until os.clock() > stop
        require("fiber").sleep(0.2)
        os.exit(0)""")
    stacks = folded(*FAST, "--", program("tarantool"), "stored.lua", cwd=tmp_path)
    assert ("stored.lua:0", "total", "stored.lua:total") in stacks
    assert not any("func_call" in stack for stack in stacks if "stored.lua:total" in stack)
