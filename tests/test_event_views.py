# SPDX-License-Identifier: GPL-2.0-only
"""Recordings of perf's events: in files, in pprof and on the screen. tests/unit has the views."""
import gzip
import re

import made_up
from harness import program, report, run, vmtop
from made_up import Samples

pytest_plugins = ["tmux_terminal"]

WRITE = "syscalls:sys_enter_write"
SOURCE = """\
local function heavy(out)
  for _ = 1, 3000 do out:write("x") end
end
local function light(out)
  for _ = 1, 1000 do out:write("y") end
end
"""


def writes(folder, name="writes.pb.gz", event=WRITE, value=1, **options):
    """3,000 stacks on one line and 1,000 on another, in two seconds."""
    source = folder / "app.lua"
    source.write_text(SOURCE)
    heavy, light = ("heavy", str(source), 1, 2), ("light", str(source), 4, 5)
    samples = [Samples([i * 2 // 3 for i in range(3000)], "C", [heavy], value=value),
               Samples(range(0, 2000, 2), "N", [light], value=value)]
    return made_up.write(folder / name, samples, 2, event=event, heap=lambda ms: 1 << 20, **options)


def lines(result):
    return [(row["line"], row["self"]) for row in result["lines"]]


def test_events_survive_pprof_and_pass_32_bits(tmp_path):
    period = 4_000_000_000
    copy, plain = tmp_path / "copy.pb.gz", tmp_path / "plain.pb.gz"
    vmtop("report", "-i", writes(tmp_path, event="cycles", value=period, event_period=period),
          "-o", copy)
    top = run(program("pprof"), "-top", copy).stdout
    assert "Type: cycles\n" in top and re.search(rf"^{3000 * period} +75.*heavy$", top, re.M)
    run(program("pprof"), "-proto", "-output", plain, copy)
    for path in copy, plain:
        result = report("-i", path, "--view", "lines")
        assert [result[key] for key in ("unit", "event", "event_period", "taken", "exact")] == \
            ["events", "cycles", period, 4000, False]
        assert lines(result) == [(2, 3000 * period), (5, 1000 * period)]


def test_only_a_recording_of_events_needs_a_newer_reader(tmp_path):
    for event, version in (WRITE, 2), ("", 1):
        vmtop("report", "-i", writes(tmp_path, event=event), "-o", tmp_path / "copy.pb.gz")
        content = gzip.decompress((tmp_path / "copy.pb.gz").read_bytes())
        assert content.startswith(made_up.field(1000, made_up.field(1, version)))


def test_only_one_event_is_merged_or_compared(tmp_path):
    first = writes(tmp_path)
    thinned = writes(tmp_path, "thinned.pb.gz", value=10, event_period=10)
    both = report("-i", first, "-i", thinned, "--view", "lines")
    assert lines(both) == [(2, 33000), (5, 11000)]
    assert (both["rate"], both["taken"], both["event_period"]) == (11000, 8000, 0)
    for event, counted in ("page-faults", "page-faults"), ("", "samples"):
        other = writes(tmp_path, "other.pb.gz", event=event)
        for command in ("report", "-i", first, "-i", other), ("diff", first, other):
            assert re.search(f"counts {WRITE}.* {counted}:", vmtop(*command, status=1).stderr)


def test_annotation_counts_events(tmp_path):
    listing = vmtop("report", "-i", writes(tmp_path), "--mode", "Ar", "--source-dir", tmp_path)
    assert re.findall(r"(\d+) \|.*, (\d+) do", listing.stdout) == [("3000",) * 2, ("1000",) * 2]


def test_the_screen_reads_the_routes_of_events_but_no_stalls(terminal, nginx, tmp_path):
    web = nginx(f"""location / {{ content_by_lua_block {{
        os.remove("{tmp_path}/absent") ngx.sleep(0.01) }} }}""")
    web.load("/slow", connections=1)
    terminal.start("-p", web.pid, "-e", "syscalls:sys_enter_unlink", "-d", 0.2)
    terminal.expect(r"Events [1-9]")
    terminal.press("7").expect(r"[1-9]\d* .*/slow$")
    terminal.press("8").expect("Stalls cannot be measured: this run counts events")
    terminal.quit()


def test_the_screen_counts_events(terminal, tmp_path):
    terminal.start("-i", writes(tmp_path), "--source-dir", tmp_path)
    terminal.expect(f"bpf {WRITE}", r"Events 4,000 +Rate 2,000/s", r"sys_enter_write +Per second",
                    r"3,000 +1,500 .*heavy", r"75% of the events are at app.lua:2",
                    without=["CPU", "Hz", "[Ss]amples"])
    terminal.press("Enter").expect(r"3,000 .* 2 +for _ = 1, 3000", r"1,000 .* 5 +for _ = 1, 1000")
    terminal.quit()
