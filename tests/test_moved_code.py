# SPDX-License-Identifier: GPL-2.0-only
"""Code that is not where the loader put it, or that is loaded twice."""
import json
import shutil

import pytest

from harness import compile_c, fetch, folded, report, vmtop, wait_for
from shapes import python, python_shape, total

SPIN = "def spin():\n print('ready', flush=True)\n n = 1\n while True: n = n * 3 % 7\nspin()"


@pytest.fixture(scope="module")
def moving(tmp_path_factory):
    """moving(file, how) is the words to put before a command: see workloads/move_code.c."""
    library = compile_c("move_code.c", tmp_path_factory.mktemp("move") / "move.so", "-shared",
                        "-fPIC")
    return lambda file, how: ("env", f"LD_PRELOAD={library}", f"MOVE_FILE={file}",
                              f"MOVE_HOW={how}")


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    return compile_c("embedder.c", tmp_path_factory.mktemp("host") / "static-host", "-s",
                     luajit="luajit")


def ready(process):
    assert process.stdout.readline() == "ready\n"
    return process


def assert_all_in_spin(target, *options):
    profile = report("-p", target.pid, "-F", 997, "--duration", 0.2, *options)
    assert total(profile, "spin") > 0.9 * profile["samples"] > 0
    return profile


@pytest.mark.parametrize("version,how", (("3.11", "code"), ("3.11", "all"), ("3.12", "middle"),
                                         ("3.13", "memfd"), ("3.13", "all"), ("3.12", "split")))
def test_python_whose_code_was_moved(moving, spawn, version, how):
    target = ready(spawn(*moving(f"bin/python{version}", how), *python(version), "-c", SPIN))
    profile = assert_all_in_spin(target, "--backend", "bpf")
    assert profile["states"]["I"] > 0.9 * profile["samples"]


def test_launched_python_whose_code_is_moved_as_it_starts(moving, backend):
    profile = report("--backend", backend, "-F", 997, "--", *moving("bin/python3.11", "code"),
                     *python_shape("3.11", "split", 0.4))
    assert total(profile, "split") > 0.5 * profile["samples"] > 0


def test_moved_code_has_its_c_names(moving, spawn):
    target = ready(spawn(*moving("bin/python3.12", "code"), *python("3.12"), "-c", SPIN))
    stacks = folded("--native", "-F", 997, "--duration", 0.2, "-p", target.pid)
    stack = max(stacks, key=stacks.get)
    assert stack.index("Py_RunMain") < stack.index("<string>:spin")


@pytest.mark.parametrize("how", ("code", "middle", "memfd", "all"))
def test_moved_luajit_is_found_among_all_processes(moving, host, spawn, pid_namespace, how):
    spawn(*pid_namespace, *moving(host, how), host, "steady")

    def listed():
        found = json.loads(vmtop("list", "--format", "json", prefix=pid_namespace).stdout)
        return [process["vms"] for process in found["processes"]] == [3]

    wait_for(listed, "three VMs", timeout=30)
    profile = report("-a", "-F", 997, "--duration", 0.3, prefix=pid_namespace)
    assert total(profile, "green") > 0


@pytest.mark.parametrize("how", ("code", "middle"))
def test_compiled_lines_are_exact_in_a_moved_luajit(moving, workload, how):
    target = workload("states.lua", "N", 100, prefix=moving("bin/luajit", how))
    profile = report("--backend", "bpf", "-F", 997, "--duration", 0.3, "-p", target.pid)
    assert profile["approximate"] < 0.1 * profile["states"]["N"]


def test_moved_code_is_not_counted_as_if_it_never_ran(moving, workload):
    target = workload("states.lua", "G", 100, prefix=moving("bin/luajit", "code"))
    assert "Use --event cpu" in \
        vmtop("report", "-e", "alloc", "--duration", 0.1, "-p", target.pid, status=1).stderr


def library_of(version):
    return fetch(f"python{version}") / f"lib/libpython{version}.so.1.0"


@pytest.mark.parametrize("copied", ("3.12", "3.13"))
@pytest.mark.parametrize("is_linked", (True, False))
def test_a_second_libpython_that_was_never_initialised(spawn, tmp_path, copied, is_linked):
    command = python("3.12")
    if is_linked:
        library = library_of("3.12")
        command = ("env", f"PYTHONHOME={library.parent.parent}",
                   compile_c("python_host.c", tmp_path / "host", library,
                             f"-Wl,-rpath,{library.parent}"), "-S")
    copy = shutil.copy(library_of(copied), tmp_path / "copy.so")
    target = ready(spawn(*command, "-c", f"import ctypes\nctypes.CDLL('{copy}')\n{SPIN}"))
    profile = assert_all_in_spin(target, "--backend", "bpf")
    assert profile["processes"][0]["build"].startswith("CPython 3.12.")
    assert profile["states"]["I"] > 0.9 * profile["samples"]
