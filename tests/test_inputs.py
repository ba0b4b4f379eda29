# SPDX-License-Identifier: GPL-2.0-only
"""Other tools' files: folded stacks, pprof and perf, whole and damaged."""
import gzip
import struct
import zlib

import pytest

from harness import ROOT, WORKLOADS, folded, program, report, run, vmtop
from protobuf import message, pprof

SEEDS = ROOT / "tests/fuzz/seeds"
PERF_SCRIPT = SEEDS / "read_perf/script.txt"
PERF_DATA = SEEDS / "read_perf_data"
CPU = ("samples/count", "cpu/nanoseconds")


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "input"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path
    return save


@pytest.mark.parametrize("seed", ("read_folded/stacks.txt", "read_perf/script.txt",
                                  "read_dtrace/trace.txt"))
def test_text_reads_the_same_however_it_was_saved(seed, saved):
    clean = (SEEDS / seed).read_bytes()
    expected = report("-i", SEEDS / seed)
    assert expected["samples"] > 0
    for content in (b"\xef\xbb\xbf" + clean.replace(b"\n", b"\r\n"), clean.replace(b"\n", b"\r"),
                    b"Profile of the shop\n\n" + clean.replace(b"\n", b" \n\n"), clean.rstrip(),
                    gzip.compress(clean)):
        assert report("-i", saved(content)) == expected
    assert report("-i", "-", input=clean.decode()) == expected


def test_folded_frames_are_taken_apart(saved):
    path = saved("lib/a.lua:run;std::sort(a.b:c);Class:method 2\nlib/a.lua:run;b.lua:12 3\n"
                 "[incomplete: torn frame];b.lua:12 4\nlib/a.lua:run;b.lua:12 1\n")
    result = report("-i", path)
    assert (result["samples"], result["incomplete"]) == (10, 4)
    assert {(row["name"], row["file"], row["line"], row["total"])
            for row in result["functions"]} >= {
        ("run", "lib/a.lua", 0, 6), ("std::sort(a.b:c)", "", 0, 2), ("Class:method", "", 0, 2),
        ("b.lua:12", "b.lua", 12, 8)}


def test_blanks_around_a_frame_are_no_part_of_its_name(saved):
    assert folded("-i", saved("a;b 1\na ; b 2\n")) == {("a", "b"): 3}


def test_lines_across_buffer_boundaries(saved):
    text = "".join(f"main;f{number % 97} 1\r\n" for number in range(300_000))
    stacks = folded("-i", saved(gzip.compress(text.encode(), 1)))
    assert (len(stacks), sum(stacks.values())) == (97, 300_000)


@pytest.mark.parametrize("encode", (lambda stack: f"{stack} 1\n",
                                    lambda stack: pprof(CPU[:1], {stack: [1]})))
def test_a_deep_stack_loses_its_middle(encode, saved):
    [stack] = folded("-i", saved(encode(";".join(f"f{depth}" for depth in range(1000)))))
    assert len(stack) == 256
    assert stack[7:10] == ("f7", "...", "f753") and stack[-1] == "f999"


def test_what_luajit_itself_folds(saved):
    def profile(mode):
        return run(program("luajit"), f"-jp={mode}", WORKLOADS / "callers.lua", 0.2).stdout

    text = profile("GF")
    stacks = dict(line.rsplit(" ", 1) for line in text.splitlines() if ";" in line)
    assert stacks and text.startswith("truth")
    assert folded("-i", saved(text)) == {tuple(stack.split(";")): int(count)
                                         for stack, count in stacks.items()}


ZONED = """
local zone = require "jit.zone"
local function spin(seconds)
  local deadline = os.clock() + seconds
  while os.clock() < deadline do end
end
local function step(name) zone(name) spin(0.04) zone() end
if arg[1] == "always" then zone "game" else spin(0.04) end
step "physics"
step "phase 2"
"""


@pytest.mark.parametrize("mode, zoned, letter", (
    ("Gfv", "always", "v"), ("GvF", "always", "v"), ("GFz", "partly", "z"), ("GFz", "always", "z"),
    ("Gzf", "always", "z"), ("Gplz", "always", "z"), ("GFl", "always", "an l")))
def test_luajits_second_level_is_not_counted_twice(mode, zoned, letter, tmp_path):
    script, path = tmp_path / "zoned.lua", tmp_path / "stacks.txt"
    script.write_text(ZONED)
    run(program("luajit"), "-joff", f"-jp={mode}i1,{path}", script, zoned)
    assert f"count twice; run luajit -jp=G without {letter}" \
        in vmtop("report", "-i", path, status=1).stderr


STACKS = "app.lua:0;update 30\napp.lua:0;draw 10\n"


@pytest.mark.parametrize("text, line, cause", (
    ("Run of 29 Dec 2026\n" + STACKS, 1, "banner"),
    ("Run of 29 Dec 2026\nupdate 30\n", 1, "banner"),
    ("Run 2026\n" + STACKS, 1, "banner"), ("The shop\nBuild 7\n" + STACKS, 2, "banner"),
    ("The shop\n\nTue Dec 29 12:30:01 2026\n" + STACKS, 3, "banner"),
    ("[info] started as pid 4242\n" + STACKS, 1, "banner"),
    (STACKS + "Second run, 2026\n" + STACKS, 3, "banner"),
    (STACKS + "Total 41\n", 3, "banner"), ("update 30\nsamples: 30\n", 2, "banner"),
    ("a;b 10 30\na;c 5 0\n", 1, "second count"), ("a 10 30\nb 5 6\n", 1, "second count"),
    (STACKS + "a;b\t10.5\t30\n", 3, "second count"), (STACKS + "a 10 30\n", 3, "second count"),
    (STACKS + "a;b 10 0\n", 3, "second count")))
def test_a_line_that_is_no_stack_is_not_taken_for_one(text, line, cause, saved):
    error = vmtop("report", "-i", saved(text), status=1).stderr
    assert f"line {line}:" in error and cause in error


@pytest.mark.parametrize("text, name", (
    ("Web Content 7\nWeb Content;paint 1\n", "Web Content"), ("Web Content; 7\n", "Web Content"),
    ("main;worker 2 7\nmain;worker 2;run 1\n", "worker 2"), ("main;worker 2; 7\n", "worker 2"),
    ("[no stack] 7\n", "[no stack]"), ("my game.lua:tick 7\n", "tick"),
    ("(command line):1 7\n", "(command line):1"), ("swap(int a, int b) 7\n", "swap(int a, int b)"),
    ("collect 7\n", "collect"), ("Xorg 7\nXorg;paint 1\n", "Xorg"), ("Run; 7\n", "Run"),
    ("NimMain 7\n", "NimMain")))
def test_an_odd_name_is_still_a_function(text, name, saved):
    rows = report("-i", saved(text + STACKS))["functions"]
    assert {row["name"]: row["self"] for row in rows}[name] == 7


@pytest.mark.parametrize("types, values, period, unit, counts, note", (
    (CPU, ([3, 30_000_000], [1, 10_000_000]), 10_000_000, "samples", (3, 1), None),
    (("cpu/microseconds",), ([1500], [500]), 1000, "samples", (3, 1), "stands for 500"),
    (("alloc_objects/count", "alloc_space/bytes"), ([1, 64], [2, 9]), 1, "bytes", (64, 9), None),
    (("inuse_space/bytes",), ([64], [9]), 1, "bytes", (64, 9), "inuse_space"),
    (("goroutine/count",), ([5], [2]), 1, "samples", (5, 2), "goroutine"),
))
def test_pprof_units(types, values, period, unit, counts, note, saved):
    path = saved(pprof(types, dict(zip(("main;a", "main;b"), values)), period))
    assert folded("-i", path) == {("main", "a"): counts[0], ("main", "b"): counts[1]}
    result = report("-i", path)
    notes = [text for text in result["notes"] if "measures" in text]
    assert result["unit"] == unit
    assert note in notes[0] if note else not notes


def test_perf_script_text():
    result = report("-i", PERF_SCRIPT)
    assert result["states"] == {"N": 2, "I": 0, "C": 0, "G": 1, "J": 0, "host": 1}
    assert result["zones"] == {"physics": 2, "(none)": 2}
    assert (result["frequency"], result["lost"], result["incomplete"]) == (1000, 7, 1)
    assert {(row["pid"], row["command"]) for row in result["processes"]} == {
        (142, "luajit"), (150, "my worker 2")}
    assert folded("-i", PERF_SCRIPT, "--from", 1) == {("zones.lua:0", "pcall", "zones.lua:7"): 1}


def test_a_late_perf_sample_counts_for_its_whole_period(saved):
    text = PERF_SCRIPT.read_text().replace("45.597284:    1000000", "45.597284:    3000000")
    assert report("-i", saved(text))["states"]["N"] == 4


def test_perf_data_without_the_event(tmp_path, saved):
    data = tmp_path / "perf.data"
    run("perf", "record", "-N", "-e", "cpu-clock", "-o", data, "--",
        program("luajit"), WORKLOADS / "states.lua", "N", 0.05)
    for path in (data, saved(run("perf", "script", "-i", data).stdout)):
        assert "no vmtop:sample events" in vmtop("report", "-i", path, status=1).stderr
    cut = saved(data.read_bytes()[:200])
    assert "damaged or cut short" in vmtop("report", "-i", cut, status=1).stderr


@pytest.mark.parametrize("name, samples, lost", (
    ("inject/flat.data", 17, 0),
    ("inject/dwarf.data", 16, 0),  # --call-graph dwarf
    ("read_perf_data/compressed.data", 349, 0),  # -z
    ("read_perf_data/pipe.data", 106, 0),  # -o -
    ("read_perf_data/pipe-compressed.data", 103, 0),
    ("read_perf_data/two-events.data", 53, 0),  # with cpu-clock, of a shell that starts two VMs
    ("read_perf_data/lost.data", 136, 179),  # perf was stopped until its buffer overflowed
))
def test_perf_data_reads_as_perf_prints_it(name, samples, lost, saved):
    """perf 6.1 recorded these from the module."""
    content = (SEEDS / name).read_bytes()
    text = run("perf", "script", "-G", "--show-lost-events", "-i", saved(content),
               "-F", "trace:comm,pid,tid,time,period,event,trace").stdout
    for view in ("summary", "stacks", "timeline", "jit"):
        expected = report("-i", saved(text), "--view", view)
        assert (expected["samples"], expected["lost"]) == (samples, lost)
        for packed in (content, gzip.compress(content)):
            assert report("-i", saved(packed), "--view", view, env={"PATH": "/none"}) == expected


def test_perf_data_from_standard_input():
    with open(PERF_DATA / "pipe.data", "rb") as data:
        assert report("-i", "-", stdin=data) == report("-i", PERF_DATA / "pipe.data")


def perf_record(kind, body):
    return struct.pack("<IHH", kind, 0, 8 + len(body)) + body


def with_compressed_records(change):
    """pipe-compressed.data, with change(body) in place of each PERF_RECORD_COMPRESSED."""
    data = (PERF_DATA / "pipe-compressed.data").read_bytes()
    changed, at = data[:16], 16
    while at < len(data):
        kind, _, size = struct.unpack_from("<IHH", data, at)
        if kind == 66:  # PERF_RECORD_HEADER_TRACING_DATA, which its payload follows
            size += struct.unpack_from("<I", data, at + 8)[0]
        changed += change(data[at + 8:at + size]) if kind == 81 else data[at:at + size]
        at += size
    assert changed != data
    return changed


@pytest.mark.parametrize("change", (
    lambda body: perf_record(83, struct.pack("<Q", len(body)) + body + bytes(-len(body) % 8)),
    lambda body: perf_record(81, body[:7]) + perf_record(81, body[7:]),
    lambda body: perf_record(71, struct.pack("<Q32x", 24)) + bytes(24) + perf_record(81, body),
), ids=("PERF_RECORD_COMPRESSED2", "split", "PERF_RECORD_AUXTRACE"))
def test_other_framings_of_perf_records(change, saved):
    expected = report("-i", PERF_DATA / "pipe-compressed.data")
    assert report("-i", saved(with_compressed_records(change))) == expected


def test_damaged_compressed_perf_records(saved):
    path = saved(with_compressed_records(lambda body: perf_record(81, body[1:])))
    assert "the record at byte" in vmtop("report", "-i", path, status=1).stderr


def test_piped_perf_data_reads_up_to_a_cut(saved):
    result = report("-i", saved((PERF_DATA / "pipe.data").read_bytes()[:-3001]))
    assert 0 < result["samples"] < 106
    assert any("cut off" in note for note in result["notes"])


WHOLE = pprof(CPU, {"main;a": [1, 10]})
PACKED = gzip.compress(b"a;b 1\n" * 50)
HEADER = message((1000, message((1, 1))))
FAULTS = {
    "is empty": b"",
    "is not a profile": "Dear reader,\nthis is page 2\nof a letter\nabout\nnothing.\n",
    "is a program": b"\x7fELF\2\1\1" + bytes(60),
    "is a core file": b"\x7fELF\2\1\1" + bytes(9) + struct.pack("<HH", 4, 62) + bytes(44),
    "is JSON": '{"format": 1}\n',
    "UTF-16": "a;b 1\n".encode("utf-16"),
    "has no samples": "[No samples collected]\n",
    "gzip data is corrupt": PACKED[:-8] + bytes(4) + PACKED[-4:],
    "line 2: a folded stack ends in": "a;b 1\na;c 1.5\n",
    "limit of 2^62": f"a;b {2**62}\na;c 1\n",
    "limit of 1 MiB": "a;b 1\n" + "c;" * 600_000 + "d 1\n",
    "line 20001 holds a zero byte": "a;b 1\n" * 20_000 + "a;\0 1\n",
    "is cut off": WHOLE[:-3],
    "string that it lacks": WHOLE + message((5, message((1, 9), (2, 99)))),
    "location that it lacks": WHOLE + message((2, message((1, [99]), (2, [1, 1])))),
    "wrong number of values": WHOLE + message((2, message((2, [1])))),
    "negative values": pprof(CPU, {"a": [-1, -10]}),
    "lacks its fields": PERF_SCRIPT.read_text() + "luajit 1 2.0: vmtop:sample: state=N tra",
    "format 4, and this vmtop reads up to 3": message((1000, message((1, 4), (5, [7])))),
    "a record makes no sense": HEADER + message((1000, message((10, [0]), (11, [5])))),
    "goes on after its end": 2 * (HEADER + message((1000, message((18, 1))))),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_file_gets_an_error_that_names_the_cause(fault, saved):
    result = vmtop("report", "-i", saved(FAULTS[fault]), status=1)
    assert fault in result.stderr and not result.stdout


def gigabytes_of(start, filler):
    """A gzip stream of over 2 GiB, made by repeating one packed block."""
    packer = zlib.compressobj(wbits=31)
    head = packer.compress(start) + packer.flush(zlib.Z_FULL_FLUSH)
    return head + 2100 * (packer.compress(filler) + packer.flush(zlib.Z_FULL_FLUSH))


@pytest.mark.once
def test_only_a_recording_may_unpack_past_the_limit(saved):
    foreign = saved(gigabytes_of(b"", b"a;bcd 1\n" * (1 << 17)))
    assert "more than 2 GiB" in vmtop("report", "-i", foreign, status=1).stderr
    ours = saved(gigabytes_of(HEADER, message((2, bytes(1 << 20)))))
    assert report("-i", ours)["samples"] == 0
