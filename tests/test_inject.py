# SPDX-License-Identifier: GPL-2.0-only
"""vmtop inject on saved recordings. tests/guest/test_perf.py gives it fresh ones."""
import shutil
import struct

import pytest

from harness import ROOT, run, vmtop

SEEDS = ROOT / "tests/fuzz/seeds/inject"
FEATURES, DATA = 72, 40


@pytest.fixture(params=["flat.data", "dwarf.data"])
def data(request, tmp_path):
    return shutil.copyfile(SEEDS / request.param, tmp_path / "perf.data")


def call_chains(path):
    """The Lua frames of each sample's call chain, root first."""
    output = run("perf", "script", "--no-inline", "-F", "ip,sym,dso", "-i", path).stdout
    return [";".join(line.split()[1] for line in reversed(sample.splitlines())
                     if "lua-symbols" in line) for sample in output.strip().split("\n\n")]


def stack_fields(path):
    output = run("perf", "script", "-G", "-F", "trace", "-i", path).stdout
    return [line.rpartition("stack=")[2].replace("[host]", "") for line in output.splitlines()]


def test_each_call_chain_is_the_stack_field(data, tmp_path):
    vmtop("inject", "-o", "lua.data", cwd=tmp_path)
    assert call_chains(tmp_path / "lua.data") == stack_fields(data)
    assert "callers.lua:0;callers.lua:16;callers.lua:13;callers.lua:7" in stack_fields(data)
    assert (tmp_path / "lua.data").stat().st_mode & 0o777 == 0o600


def test_in_place_and_twice(data, tmp_path):
    original = data.read_bytes()
    vmtop("inject", "-i", data, "-o", data)
    assert (tmp_path / "perf.data.old").read_bytes() == original
    once = data.read_bytes()
    vmtop("inject", "-i", data, "-o", data)
    assert data.read_bytes() == once != original


def patched(offset, value):
    return lambda data: data[:offset] + struct.pack("<Q", value) + data[offset + 8:]


def first_record_of_no_size(data):
    return patched(struct.unpack_from("<Q", data, DATA)[0], 9)(data)


@pytest.mark.parametrize("spoil, message", [
    (lambda data: b"", "not a perf.data file"),
    (lambda data: b"a;b 1\n" * 100, "not a perf.data file"),
    (lambda data: data[:50], "cut short"),
    (lambda data: data[:len(data) // 4], "cut short"),
    (lambda data: data[:-100], "cut short"),
    (patched(8, 16), "record with -o FILE"),
    (patched(DATA + 8, 0), "did not finish"),
    (patched(DATA + 8, 2**64 - 8), "damaged"),
    (patched(FEATURES, 1 << 18), "hardware trace"),
    (first_record_of_no_size, "the record at byte"),
    (lambda data: data.replace(b"vmtop\0", b"sched\0"), "record with -e vmtop:sample"),
])
def test_bad_input_is_explained_and_nothing_is_written(tmp_path, spoil, message):
    (tmp_path / "perf.data").write_bytes(spoil((SEEDS / "flat.data").read_bytes()))
    assert message in vmtop("inject", "-o", "out", cwd=tmp_path, status=1).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["perf.data"]


def test_bad_paths(data, tmp_path):
    assert "-o" in vmtop("inject", "-i", data, status=2).stderr
    assert "not pipes" in vmtop("inject", "-i", data, "-o", "-", status=2).stderr
    for source, output, message in (("missing", "out", "No such file"), (".", "out", "plain file"),
                                    (data, "missing/out", "cannot write")):
        assert message in vmtop("inject", "-i", source, "-o", output, cwd=tmp_path, status=1).stderr
