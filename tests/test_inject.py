# SPDX-License-Identifier: GPL-2.0-only
"""vmtop inject on saved recordings, and the file that vmtop perf record leaves.

unit/test_injection.c has the join and the call chains, and guest/test_perf.py fresh recordings.
"""
import re
import shutil
import struct

import pytest

import perf_report
from harness import ROOT, children, folded, lua_command, report, run, vmtop

SEEDS = ROOT / "tests/fuzz/seeds/inject"
FEATURES, DATA = 72, 40


@pytest.fixture(autouse=True)
def private_home(tmp_path_factory, monkeypatch):
    """perf keeps its build-id cache in HOME."""
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture(params=["flat.data", "dwarf.data"])
def data(request, tmp_path):
    return shutil.copyfile(SEEDS / request.param, tmp_path / "perf.data")


def call_chains(path, **how):
    """The Lua frames of each sample's call chain, root first."""
    output = run("perf", "script", "--no-inline", "-F", "ip,sym,dso", "-i", path, **how).stdout
    return [";".join(reversed(re.findall(r"\w (.*) \(.*(?:lua-symbols|/lua)\)", sample)))
            for sample in output.strip().split("\n\n")]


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


def test_the_side_file_is_enough_without_perf_or_its_cache(data, tmp_path):
    vmtop("inject", "-o", "lua.data", cwd=tmp_path, env={"PATH": "/none"})
    assert call_chains(tmp_path / "lua.data") == stack_fields(data)
    assert "install it" in vmtop("inject", "-i", tmp_path / "lua.data", env={"PATH": "/none"},
                                 status=1).stderr


def test_a_compressed_file_stays_so(tmp_path):
    data = shutil.copyfile(SEEDS / "../read_perf_data/compressed.data", tmp_path / "perf.data")
    vmtop("inject", "-o", "lua.data", cwd=tmp_path)
    assert call_chains(tmp_path / "lua.data") == stack_fields(data)
    assert report("-i", tmp_path / "lua.data") == report("-i", data)
    before, after = (struct.unpack_from("<Q", path.read_bytes(), DATA + 8)[0]
                     for path in (data, tmp_path / "lua.data"))
    assert after < 2 * before


def test_taught_names_and_whole_traces(tmp_path):
    data = shutil.copyfile(SEEDS / "names.data", tmp_path / "perf.data")
    stacks = folded("-i", data)
    outer = ("taught.lua:0", "taught.lua:run")
    assert stacks[(*outer, "taught.lua:compiled", "[compiled and what it inlined]")] == 3
    # These two start on one line of files that have one name.
    assert stacks[(*outer, "m.lua:from_a")] == stacks[(*outer, "m.lua:from_b")] == 3
    (tmp_path / "text").write_text(run("perf", "script", "-F", "+period", "-i", data).stdout)
    assert folded("-i", tmp_path / "text") == stacks
    vmtop("inject", "-o", "lua.data", cwd=tmp_path)
    chains = call_chains(tmp_path / "lua.data")
    assert {tuple(chain.split(";")) for chain in chains} == stacks.keys()


def test_samples_that_ask_for_a_probe(tmp_path):
    def with_unprobed(count):
        (tmp_path / "perf.data").write_bytes((SEEDS / "flat.data").read_bytes().replace(
            b"callers.lua:0;callers.lua:16;", b"[incomplete:run_vmtop_probe]\0", count))
        return tmp_path / "perf.data"

    for command in (("report",), ("inject", "-o", tmp_path / "out")):
        assert "run vmtop probe" in vmtop(*command, "-i", with_unprobed(17), status=1).stderr
    result = report("-i", with_unprobed(5))
    assert (result["samples"], result["incomplete"]) == (17, 5)
    assert any("vmtop probe" in note for note in result["notes"])
    assert "Gave 12 " in vmtop("inject", "-o", "out", cwd=tmp_path).stderr


def test_a_copy_of_a_file_with_captures_keeps_their_frames(tmp_path):
    """tests/fuzz/fuzz_inject.c made this one from flat.data."""
    data = shutil.copyfile(SEEDS / "captured.data", tmp_path / "perf.data")
    vmtop("inject", "-o", "lua.data", cwd=tmp_path)
    chains = call_chains(tmp_path / "lua.data", env={"HOME": str(tmp_path)})
    assert chains == call_chains(data) and any(" at callers.lua:" in chain for chain in chains)
    assert report("-i", tmp_path / "lua.data") == report("-i", data)

    data.write_bytes(data.read_bytes().replace(b"[zone inner]", b"[zone other]"))
    assert "damaged" in vmtop("inject", "-o", "out", cwd=tmp_path, status=1).stderr
    assert "-o" in vmtop("inject", cwd=tmp_path, status=2).stderr


MIXED = """local function churn()
  for _ = 1, 1e4 do kept = {} end
end
local function count(text)
  return (select(2, text:gsub("a", "b")))
end
local function round() churn() count(("a "):rep(1e4)) os.remove("/none") end
round() print("ready") io.flush()
while true do round() end
"""


def test_perf_and_vmtop_read_one_recording_alike(spawn, tmp_path, tmp_path_factory):
    """The target is in namespaces of its own, where it can see neither the file nor the cache."""
    (tmp_path / "mixed.lua").write_text(MIXED)
    outside = spawn("unshare", "--pid", "--fork", "--mount-proc", "--kill-child", "sh", "-ec",
                    'mount -t tmpfs none "$HOME"; exec "$@"', "sh",
                    *lua_command(tmp_path / "mixed.lua"))
    assert outside.stdout.readline() == "ready\n"
    pid = children(outside.pid)[0]
    vmtop("perf", "record", perf_report.QUICKLY, "-e", "cpu-clock", "-c", 500_000, "-p", pid, "--",
          "sh", "-c", f"""ticks() {{ cut -d ' ' -f 14 /proc/{pid}/stat; }}
          end=$(($(ticks) + 15)); while [ $(ticks) -lt $end ]; do sleep 0.02; done""", cwd=tmp_path)

    def self_counts(**how):
        return perf_report.self_counts(run("perf", *perf_report.REPORT, cwd=tmp_path, **how).stdout)

    stacks = folded("-i", tmp_path / "perf.data")
    assert self_counts() == perf_report.leaves(stacks)
    assert self_counts().keys() >= {"mixed.lua:churn", "gsub"}
    by_line = run("perf", *perf_report.REPORT[:-1], "srcline", cwd=tmp_path).stdout
    lines = report("-i", tmp_path / "perf.data", "--view", "lines")["lines"]
    for line in (2, 5):
        own = sum(row["self"] for row in lines if row["line"] == line)
        assert re.search(rf" {own} +mixed.lua:{line}\b", by_line), by_line
    listing = run("perf", "annotate", "--stdio", "mixed.lua:churn", cwd=tmp_path).stdout
    assert re.search(r"kept = {} end\n +\d\d+\.\d+ :", listing), listing
    run("perf", "inject", "-b", "-i", "perf.data", "-o", "again.data", cwd=tmp_path)
    assert "mixed.lua:churn" in run("perf", "script", "-i", tmp_path / "again.data").stdout

    away = tmp_path_factory.mktemp("away")
    (away / ".debug").mkdir()
    run("perf", "archive", cwd=tmp_path)
    run("tar", "xf", tmp_path / "perf.data.tar.bz2", "-C", away / ".debug")
    assert self_counts(env={"HOME": str(away)}) == perf_report.leaves(stacks)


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
