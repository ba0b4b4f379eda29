# SPDX-License-Identifier: GPL-2.0-only
"""vmtop diff: costs, their basis and the gate. tests/unit/test_diff*.c hold pairing and noise."""
import csv
import io
import json
import subprocess
from xml.etree import ElementTree

import pytest

import made_up
from harness import ROOT, TIMEOUT, VMTOP, lua_command, program, vmtop, wait_for
from made_up import INCOMPLETE, WAITING, Samples
from scripted import write_profile, write_shop

MAIN = ("", "app.lua", 0, 1)
# Each part's state, zones and frames.
PARTS = {"encode": ("I", ("reply",), [MAIN, ("encode", "app.lua", 10, 11)]),
         "format": ("C", ("reply",), [MAIN, ("encode", "app.lua", 10, 12), ("format", "", 0, 0)]),
         "query": ("N", ("db",), [MAIN, ("query", "app.lua", 20, 21)]),
         "log": ("G", (), [MAIN, ("log", "app.lua", 30, 31)]),
         "torn": ("I", (), [("[incomplete: torn frame]", "", 0, 0)]),
         "sleep": ("C", (), [MAIN, ("sleep", "", 0, 0)])}
FLAGS = {"torn": INCOMPLETE, "sleep": WAITING}
USUAL = {"encode": 4, "format": 2, "query": 3, "log": 1}


@pytest.fixture
def run(tmp_path):
    """Writes a whole run of ten rounds, which spend these seconds on the parts in all."""
    def write(spent=USUAL, seconds=None, hz=100, complete=True, **options):
        samples, ms = [], 0
        for _ in range(10):
            for name, time in spent.items():
                state, zones, frames = PARTS[name]
                times = range(ms, ms + round(100 * time), 1000 // hz)
                samples.append(Samples(times, state, frames, zones, flags=FLAGS.get(name, 0)))
                ms += round(100 * time)
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.pb.gz"
        return made_up.write(path, samples, seconds or -(-ms // 1000), hz=hz, complete=complete,
                             **options)
    return write


def diff(*arguments):
    return json.loads(vmtop("diff", "--format", "json", *arguments).stdout)


def costs(rows, key="name"):
    return {row[key]: (round(row["before_cost"], 9), round(row["after_cost"], 9), row["cost_noise"])
            for row in rows}


def gate(before, after, rule, *arguments, status):
    return vmtop("diff", before, after, "--fail-if", rule, *arguments, status=status).stderr


def test_one_function_gets_cheaper_and_no_other_gets_dearer(run):
    found = diff(run(), run({**USUAL, "encode": 1}))
    assert (found["basis"], found["cost_unit"]) == ("run", "seconds")
    assert costs(found["functions"]) == {
        "encode": (6, 3, False), "app.lua:0": (10, 7, False), "format": (2, 2, True),
        "query": (3, 3, True), "log": (1, 1, True)}
    assert costs([found["total"]], "before") == {1000: (10, 7, False)}
    assert costs(found["zones"]) == {"reply": (6, 3, False), "db": (3, 3, True),
                                     "(none)": (1, 1, True)}
    assert costs(found["states"], "state") == {
        "N": (3, 3, True), "I": (4, 1, False), "C": (2, 2, True), "G": (1, 1, True),
        "J": (0, 0, True), "host": (0, 0, True)}
    query, = (row for row in found["functions"] if row["name"] == "query")
    assert (round(query["change"], 1), query["noise"]) == (12.9, False)


def test_text_leads_with_what_got_slower(run):
    text = vmtop("diff", run(), run({"encode": 1, "format": 2, "query": 7.5, "sleep": 1})).stdout
    assert text.splitlines()[2:7] == ["Cost:   CPU time for the whole run", "", "Total",
                                      "  Before   After   Change",
                                      "  10.0 s  11.5 s  +1.50 s  +15.0%  more"]
    assert text.split("Functions, with their callees\n")[1].splitlines()[:7] == [
        "  Before   After   Change                 In itself  Function",
        "  3.00 s  7.50 s  +4.50 s  +150.0%  more    +4.50 s  app.lua:query",
        "     0 s  1.00 s  +1.00 s           new     +1.00 s  sleep",
        "  10.0 s  11.5 s  +1.50 s   +15.0%  more          0  app.lua:0",
        "  6.00 s  3.00 s  -3.00 s   -50.0%  less    -3.00 s  app.lua:encode",
        "  1.00 s     0 s  -1.00 s  -100.0%  gone    -1.00 s  app.lua:log",
        "  2.00 s  2.00 s        0     0.0%                0  format"]


def test_shares_are_still_there_for_programs(tmp_path):
    shop, faster = write_shop(tmp_path / "shop"), write_shop(tmp_path / "faster", encoding=100)
    found = diff(shop, faster)
    assert (found["before"]["samples"], found["after"]["samples"]) == (1000, 600)
    assert {row["state"]: row["noise"] for row in found["states"] if row["before"]} \
        == {"N": False, "I": False, "G": False, "host": True}
    assert {row["name"]: (round(row["change"], 1), row["after"], row["after_total"])
            for row in found["functions"] if row["file"]} \
        == {"encode": (-33.3, 100, 300), "find": (16.7, 250, 250), "serve": (0, 0, 550)}
    assert {row["name"]: row["after"] for row in found["zones"]} \
        == {"reply": 300, "query": 250, "(none)": 50}

    lines = vmtop("diff", shop, faster, "--format", "csv").stdout
    assert lines.startswith("before_share,after_share,change,margin,noise,before,after,name,"
                            "section,before_cost,after_cost,cost_noise\n")
    table = csv.DictReader(io.StringIO(lines))
    assert [float(row["after_cost"]) for row in table] == pytest.approx(
        [row["after_cost"] for key in ("states", "zones", "functions") for row in found[key]])


@pytest.mark.parametrize("options, arguments, basis, total", [
    ({}, (), "run", (10, 10)),
    ({}, ("--to", 100), "run", (10, 10)),
    ({}, ("--zone", "db"), "run", (3, 3)),
    ({"hz": 500}, (), "run", (10, 10)),
    ({"lost": 250}, (), "run", (10, 12.5)),
    ({"complete": False}, (), "second", (1, 0.5)),
    ({"complete": None}, (), "second", (1, 0.5)),
    ({"attached": True}, (), "second", (1, 0.5)),
    ({}, ("--from", 5), "second", (1, 1 / 3)),
    ({}, ("--to", 15), "second", (1, 2 / 3)),
    ({}, ("--per", 10**9), "operation", (1e-8, 1e-8)),
    ({"attached": True, "complete": False}, ("--per", "100,400"), "operation", (0.1, 0.025))])
def test_the_basis(run, options, arguments, basis, total):
    found = diff(run(), run(seconds=20, **options), *arguments)
    assert found["basis"] == basis
    assert (found["total"]["before_cost"], found["total"]["after_cost"]) \
        == pytest.approx(total, rel=1e-9)


def test_merged_runs_cost_their_mean(run, tmp_path):
    def merge(name, *paths):
        vmtop("report", *(word for path in paths for word in ("-i", path)), "-o", tmp_path / name)
        return tmp_path / name

    two = merge("two.pb.gz", run(), run({**USUAL, "query": 6}))
    three = merge("three.pb.gz", two, run())
    assert costs(diff(two, three)["functions"])["query"][:2] == (4.5, 4)
    assert "as the mean of 2 before and 3 after" in vmtop("diff", two, three).stdout
    for odd in (run(attached=True), run(complete=False), run(complete=None)):
        assert diff(two, merge("mixed.pb.gz", odd, run()))["basis"] == "second"


def test_seconds_of_a_program_that_never_rests_are_only_shares(run):
    assert "--per N,M" in diff(run(attached=True), run(attached=True))["notes"][0]
    assert not diff(run(attached=True), run(attached=True, seconds=20))["notes"]


def test_files_without_times_are_taken_whole(run, tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    old.write_text("main;a.lua:f 1000\nmain;a.lua:g 1000\n")
    new.write_text("main;a.lua:f 1300\nmain;a.lua:g 1010\n")
    found = diff(old, new)
    assert (found["basis"], found["cost_unit"]) == ("run", "samples")
    assert costs(found["functions"]) == {"f": (1000, 1300, False), "g": (1000, 1010, True),
                                         "main": (2000, 2310, False)}
    assert "does not say how long it took" in found["notes"][0]
    assert "how long a sample is" in gate(old, run(), "total>10", status=1)
    assert "no VM states" in gate(old, new, "G>10", status=1)


@pytest.mark.parametrize("path", sorted((ROOT / "tests/recordings").glob("*.pb.gz")),
                         ids=lambda path: path.name)
def test_an_old_recording_equals_itself(path):
    rows = diff(path, path)["functions"]
    assert rows and all(row["before_cost"] == row["after_cost"] > 0 and row["cost_noise"]
                        for row in rows)


@pytest.mark.parametrize("rule, status", [
    ("func:encode>10", 3), ("func:encode>30", 0), ("func:encode>=30", 3), ("self:encode>40", 3),
    ("func:query>0", 0), ("total>10", 3), ("total > 18%", 0), ("I>40", 3), ("I+C>40", 0),
    ("J>0", 0), ("zone:reply>10", 3), ("zone:db>10", 0), ("func:encode|query>15", 3),
    ("func:.>250", 0)])
def test_the_gate(run, rule, status):
    result = vmtop("diff", run(), run({**USUAL, "encode": 5.8}), "--fail-if", "G>10",
                   "--fail-if", rule, status=status)
    assert "app.lua:encode" in result.stdout
    assert (f"--fail-if '{rule}' holds" in result.stderr) == bool(status)


def test_the_gate_on_what_is_new_gone_or_nowhere(run):
    usual, more = run(), run({**USUAL, "sleep": 1})
    assert "0 s before and 1.00 s after" in gate(usual, more, "func:sleep>10", status=3)
    assert "no samples in the second" in gate(more, usual, "func:sleep>10", status=0)
    for rule in ("func:typo>10", "zone:typo>10"):
        assert "nothing in either profile matches" in gate(usual, more, rule, status=1)
    both = gate(usual, more, "func:typo>1", "--fail-if", "func:sleep>1", status=1)
    assert "holds" in both and "typo" in both


def test_the_gate_counts_operations(run):
    once, twice = run(), run({name: 2 * time for name, time in USUAL.items()})
    gate(once, twice, "func:encode>10", status=3)
    gate(once, twice, "func:encode>10", "--per", "50,100", status=0)
    assert "for each operation, total cost 200 ms before and 250 ms after (+25.0%)" \
        in gate(once, twice, "total>10", "--per", "50,80", status=3)


def test_a_slower_machine_is_not_blamed_on_a_function(run):
    usual, slower = run(), run({name: 1.2 * time for name, time in USUAL.items()})
    assert "the rest of the program grew with it" in gate(usual, slower, "func:query>10", status=0)
    gate(usual, slower, "total>10", status=3)


def test_the_gate_says_when_runs_are_too_short(run):
    short = run({name: time / 5 for name, time in USUAL.items()})
    assert "too short to be sure" in gate(short, short, "func:log>10", status=0)
    assert gate(short, short, "total>10", status=0) == ""
    assert gate(run(), run(), "func:encode>10", status=0) == ""
    assert "too few samples" in gate(short, short, "total>10", "--to", 0.05, status=1)


def test_the_gate_does_not_guess_at_missing_samples(run):
    usual = run()
    assert "cannot be judged" in gate(usual, run({**USUAL, "torn": 2}), "func:query>10", status=1)
    assert "cannot be judged" in gate(usual, run({**USUAL, "torn": 2}), "total>10", "--focus",
                                      "query", status=1)
    gate(usual, run({**USUAL, "torn": 0.1}), "func:query>10", status=0)
    gate(usual, run({**USUAL, "torn": 2, "query": 6}), "func:query>10", status=3)

    lossy = run({name: 0.8 * time for name, time in USUAL.items()}, lost=200)
    assert "200 samples lost" in gate(usual, lossy, "func:query>10", status=1)
    gate(usual, lossy, "total>10", status=0)
    assert diff(usual, lossy)["notes"] \
        == ["After: The sampler lost 200 samples. Each cost includes its share of them."]


def test_waiting_time(run):
    brief, long = (run({**USUAL, "sleep": time}, wall=True) for time in (2, 4))
    assert costs(diff(brief, long)["states"], "state")["waiting"] == (2, 4, False)
    gate(brief, long, "waiting>10", status=3)
    assert "--wall" in gate(run(), long, "total>10", status=1)
    assert "--wall" in gate(run(), run(), "waiting>10", status=1)


def test_counts_are_exact(tmp_path):
    def counted(unit, count, **options):
        samples = [Samples([1], "I", PARTS["encode"][2], value=count),
                   Samples([2], "I", PARTS["query"][2], value=count)]
        return made_up.write(tmp_path / f"{unit}{count}", samples, 1, unit=unit, complete=True,
                             **options)

    before = counted("calls", 100000)
    assert costs(diff(before, counted("calls", 100001))["functions"])["encode"] \
        == (100000, 100001, False)
    gate(before, counted("calls", 110000), "func:encode>10", status=0)
    assert "100,000 calls before and 110,001 calls after" \
        in gate(before, counted("calls", 110001), "func:encode>10", status=3)
    assert "unknown size" in gate(before, counted("calls", 5, lost=1), "total>10", status=1)
    assert "88 B before and 1.1 KiB after" in gate(
        counted("bytes", 4400), counted("bytes", 56000), "total>10", "--per", 100, status=3)


def test_the_flame_graph_is_coloured_by_cost(run):
    picture = ElementTree.fromstring(vmtop(
        "diff", run(), run({**USUAL, "encode": 1, "log": 1.5}), "--format", "svg").stdout)
    tints = {}
    for frame in picture.iterfind(".//{*}svg[@data-value]"):
        red, _, blue = bytes.fromhex(frame.find("{*}rect").get("fill")[1:])
        tint = "red" if red - blue > 40 else "blue" if blue - red > 40 else "grey"
        assert tints.setdefault(frame.find("{*}title").text.split("\n")[0], tint) == tint
    assert tints == {"all": "blue", "app.lua:0": "blue", "app.lua:encode": "blue",
                     "format": "grey", "app.lua:query": "grey", "app.lua:log": "red"}


def test_a_path_map_pairs_moved_code(tmp_path):
    old, new = (write_profile(tmp_path / name, (200, "N", "(none)", f"/srv/{name}/{name}.lua:f"))
                for name in ("v1", "v2"))
    assert "no source file in common" in vmtop("diff", old, new).stdout
    found = diff(old, new, "--path-map", "/srv/v1/v1=app/a", "--path-map", "/srv/v2/v2=app/a")
    assert [(f["file"], f["change"]) for f in found["functions"]] == [("app/a.lua", 0)]


@pytest.mark.parametrize("arguments, words", [
    *((("--per", per), "such as 5000,6200")
      for per in ("", "0", "-1", "1.5", "x", "5,", ",5", "5,0", "1,2,3", "10,000", "9" * 20)),
    (("--per", 1, "--per", 2), "one value"), (("--fail-if", "total"), "with the quotes"),
    (("--fail-if", "total<10"), "may grow"), (("--fail-if", "total>-1"), "may grow"),
    (("--fail-if", "total>inf"), "may grow"), (("--fail-if", "encode>10"), "'func:REGEX>10'"),
    (("--fail-if", "func:(>10"), "regular expression"), (("-o", "out.html"), "implies html"),
    (("third",), "two files")])
def test_usage_errors_name_the_remedy(arguments, words):
    assert words in vmtop("diff", "before", "after", *arguments, status=2).stderr


def test_what_cannot_be_compared_is_refused(run):
    assert "no samples" in vmtop("diff", run(), run(), "--zone", "typo", status=1).stderr
    assert "absent" in vmtop("diff", run(), "absent", status=1).stderr
    assert "same --event" in vmtop("diff", run(), run(unit="calls"), status=1).stderr


def test_a_recording_says_whether_it_is_a_whole_run(tmp_path, spawn):
    def record(name, *arguments, status=0):
        vmtop("record", "-F", 997, "-o", tmp_path / name, *arguments, status=status)
        return tmp_path / name

    script = tmp_path / "spin.lua"
    script.write_text("print('ready') io.flush() io.read()\n"
                      "while os.clock() < tonumber(arg[1]) do end os.exit(tonumber(arg[2]))")
    whole = record("whole", "--", *lua_command(script, 0.1, 0))
    assert diff(whole, whole)["basis"] == "run"
    for part in (record("cut", "--duration", 0.5, "--", *lua_command(script, 60, 0)),
                 record("failed", "--", *lua_command(script, 0.1, 7), status=7)):
        found = diff(whole, part)
        assert found["basis"] == "second"
        assert "After: The command failed, or this is only a part of its run." in found["notes"]

    target = spawn(*lua_command(script, 0.2, 0), stdin=subprocess.PIPE)
    assert target.stdout.readline() == "ready\n"
    recorder = spawn(VMTOP, "record", "-p", target.pid, "-o", tmp_path / "attached")
    wait_for((tmp_path / "attached").exists, "the recording")
    target.stdin.close()
    assert recorder.wait(TIMEOUT) == 0
    assert diff(whole, tmp_path / "attached")["basis"] == "second"


PROGRAM = """
jit.off()
local function spin(ms) local stop = os.clock() + ms / 1000 repeat until os.clock() > stop end
local A, B = {}, {}
function A.new() spin(31) end
function B.new() spin(32) end
local function work() spin(33) end
local get, cache_get = work, work
for _, step in ipairs({
  function() spin(34) end,
  function() spin(35) end,
}) do pcall(step) end
A.new() B.new() get()
"""


def test_functions_pair_through_edits_aliases_and_another_checkout(tmp_path):
    edited = "-- Two more\n-- lines.\n" + PROGRAM.replace("(32)", "(42)").replace("(34)", "(44)")
    for name, source in (("old", PROGRAM), ("new", edited.replace(" get()", " cache_get()"))):
        (tmp_path / name).mkdir()
        (tmp_path / name / "app.lua").write_text(source)
        # The first moments of a launch may have no stacks, so they go to other code.
        vmtop("record", "-F", 1999, "-o", tmp_path / f"{name}.pb.gz", "--", program("luajit"),
              "-e", "repeat until os.clock() > 0.2", tmp_path / name / "app.lua")
    found = diff(tmp_path / "old.pb.gz", tmp_path / "new.pb.gz")
    assert {(row["file"], row["line"], row["before_cost"] > 0, row["after_cost"] > 0)
            for row in found["functions"] if row["file"].endswith("app.lua")} \
        == {(f"{tmp_path}/new/app.lua", line, True, True) for line in (0, 5, 7, 8, 9, 12, 13)}
    assert any(f"{tmp_path}/old/ is " in note for note in found["notes"])
