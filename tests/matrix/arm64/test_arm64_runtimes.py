# SPDX-License-Identifier: GPL-2.0-only
"""The tests of Nim and CPython, with their own bounds, but with vmtop in a counted arm64 guest."""
import functools

import pytest

import harness
import shapes
import test_cpython
import test_nim
from guest.files import libraries


def install_python(guest, version):
    """Gives the guest an interpreter and the part of its library that the workloads import."""
    root = harness.fetch("debian-python" if version == "3.11" else f"python{version}")
    prefix = root / "usr" if version == "3.11" else root
    program, library = prefix / f"bin/python{version}", prefix / f"lib/python{version}"
    files = (program, library / "os.py", library / "linecache.py",
             *library.glob("encodings/*.py"),
             *library.glob("lib-dynload/unicodedata.*.so"))
    guest.copy({path: path for path in files} | libraries(program))
    return (program, "-S", "-E")


@pytest.fixture(autouse=True)
def in_guest(counted, monkeypatch, tmp_path):
    for module in harness, test_nim, test_cpython:
        monkeypatch.setattr(module, "vmtop", counted.vmtop)
    for module in shapes, test_cpython:
        monkeypatch.setattr(module, "python", functools.partial(install_python, counted))
    # This guest is too slow for the usual rate.
    monkeypatch.setattr(test_cpython, "sampling", lambda name: ("--backend", name, "-F", 1999))
    # Nothing on the host can disturb this guest's clock.
    monkeypatch.setattr(harness, "undisturbed", lambda run: run())
    counted.run("mkdir", "-p", tmp_path)


def close_to(truth):
    return pytest.approx(truth, abs=3)


@pytest.mark.parametrize("nim,backend", (("2-threads", "bpf"), ("2-threads", "poll"),
                                         ("2-release", "bpf")))
def test_nim_split(nim, backend, monkeypatch):
    """Attaching is slow here, and falls wholly in the first call of heavy, so the run is longer."""
    monkeypatch.setattr(test_nim, "nim_shape",
                        lambda build, shape, seconds: shapes.nim_shape(build, shape, 2))
    test_nim.test_split(nim, backend, close_to)


@pytest.mark.parametrize("nim,backend", (("1.6", "bpf"), ("2", "poll")))
def test_nim_collector(nim, backend):
    test_nim.test_collector(nim, backend)


def test_nim_threads(backend):
    test_nim.test_each_thread_has_its_own_stack("2-threads", backend)


def test_nim_overloads():
    test_nim.test_overloads_are_apart("2")


@pytest.mark.parametrize("nim", ("1.6", "2"))
def test_nim_inlined_iterator(nim):
    test_nim.test_inlined_iterator_does_not_split_its_procedure(nim, "poll")


def test_nim_native(monkeypatch):
    """Attaching would take about half of the usual run here."""
    monkeypatch.setattr(test_nim, "nim_shape",
                        lambda build, shape, seconds: shapes.nim_shape(build, shape, 1))
    test_nim.test_native("1.6")


def test_nim_allocations():
    test_nim.test_allocations("2-release")


@pytest.mark.parametrize("version,backend", (("3.11", "bpf"), ("3.11", "poll"), ("3.12", "poll"),
                                             ("3.13", "poll"), ("3.14", "bpf")))
def test_python_split_and_lines(version, backend, tmp_path):
    test_cpython.test_split_and_lines(version, backend, tmp_path, close_to)


@pytest.mark.parametrize("version,backend", (("3.12", "bpf"), ("3.13t", "bpf"), ("3.14t", "poll")))
def test_python_collector_among_threads(counted, version, backend):
    """As in test_cpython.py, but in the second thread, and without the time that imports take."""
    code = """if 1:
        import _thread, gc, time
        def collect():
            for _ in range(10): gc.collect()
        def run():
            while time.thread_time() < 0.3: collect()
            done.release()
        kept, done = [[i] for i in range(10000)], _thread.allocate_lock()
        done.acquire()
        _thread.start_new_thread(run, ())
        done.acquire()"""
    profile = counted.report("--backend", backend, "-F", 997, "--focus", "^collect$", "--",
                             *install_python(counted, version), "-c", code)
    assert profile["states"]["G"] > 0.93 * profile["samples"] > 30


def test_python_native(counted):
    """conda-forge's programs start in an old glibc's _start, which has no unwind table."""
    code = ("import time\ndef key(n): return sum(range(n))\n"
            "def work(): sorted([9999] * 9, key=key)\n"
            "while time.process_time() < 0.5: work()")
    stacks = counted.folded("--backend", "bpf", "--native", "-F", 997, "--focus", "^key$", "--",
                            *install_python(counted, "3.13"), "-c", code)
    assert {stack[0] for stack in stacks} == {"_start"}
    stack = max(stacks, key=stacks.get)
    order = ["Py_RunMain", "<string>:work", "builtin_sorted", "<string>:key", "builtin_sum"]
    assert [frame for frame in stack if frame in order] == order
    assert "_PyEval_EvalFrameDefault" not in stack
