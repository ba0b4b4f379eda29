# SPDX-License-Identifier: GPL-2.0-only
"""vmtop report, on files whose right answers are exact."""
import csv
import io
import json
import os
import pty
from xml.etree import ElementTree

import pytest

import made_up
from harness import folded, report, vmtop
from scripted import write_shop

VIEWS = {"summary": "functions", "states": "state_tree", "zones": "zone_tree",
         "functions": "functions", "lines": "lines", "callers": "callers", "callees": "callees",
         "tree": "tree", "processes": "processes", "timeline": "timeline", "stacks": "stacks",
         "stalls": "stalls"}


@pytest.fixture
def shop(tmp_path):
    return write_shop(tmp_path / "shop.txt")


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_json_has_the_promised_shape(shop):
    found = report("-i", shop)
    assert {key: found[key] for key in ("format", "unit", "frequency", "duration", "samples",
                                        "lost", "incomplete", "states", "zones")} == {
        "format": 1, "unit": "samples", "frequency": 1000, "duration": 1.0, "samples": 1000,
        "lost": 0, "incomplete": 0,
        "states": {"N": 250, "I": 500, "C": 0, "G": 200, "J": 0, "host": 50},
        "zones": {"reply": 700, "query": 250, "(none)": 50}}
    assert [(p["pid"], p["command"], p["samples"]) for p in found["processes"]] \
        == [(42, "luajit", 1000)]
    assert [(f["name"], f["file"], f["self"], f["total"]) for f in found["functions"]] == [
        ("encode", "mods/json/init.lua", 500, 700), ("find", "mods/db/init.lua", 250, 250),
        ("string.rep", "", 200, 200), ("[host]", "", 50, 50), ("serve", "app.lua", 0, 950)]


def test_text_is_aligned_and_plain(shop):
    text = vmtop("report", "-i", shop, "--view", "tree", "--zone", "reply",
                 env={"LC_ALL": "C"}).stdout
    assert text.splitlines()[2:] == [
        "Only zone reply: 70.0% of 1,000 samples",
        "",
        "Call tree",
        "   Total   Self  Samples  Function                 States",
        "  100.0%   0.0%      700  app.lua:serve            I 71% G 29%",
        "  100.0%  71.4%      700  `- json/init.lua:encode  I 71% G 29%",
        "   28.6%  28.6%      200     `- string.rep         G 100%"]


@pytest.mark.parametrize("no_color", ("", "1"))
def test_a_terminal_gets_colour_unless_told_not_to(shop, no_color):
    reader, terminal = pty.openpty()
    vmtop("report", "-i", shop, "--view", "states", stdout=terminal,
          env={"NO_COLOR": no_color, "TERM": "xterm"})
    assert (b"\033[" in os.read(reader, 4096)) == (not no_color)
    assert "add -o FILE" in vmtop("report", "-i", shop, "--format", "pprof", stdout=terminal,
                                  status=2).stderr
    os.close(reader)
    os.close(terminal)


@pytest.mark.parametrize("view", VIEWS)
def test_json_and_csv_hold_the_same_rows(shop, view):
    listed = report("-i", shop, "--view", view)[VIEWS[view]]
    table = rows(vmtop("report", "-i", shop, "--view", view, "--format", "csv").stdout)
    if view == "summary":
        table = [{"self": row["self"]} for row in table if row["section"] == "Functions"]
    assert len(table) == len(listed) > 0
    for line, entry in zip(table, listed):
        entry = {**entry.get("states", {}), **entry}
        for key, text in line.items():
            if isinstance(entry[key], float):
                assert float(text) == pytest.approx(entry[key], abs=0.001)
            elif isinstance(entry[key], bool):
                assert text == json.dumps(entry[key])
            else:
                assert text == ("" if entry[key] is None else str(entry[key]))


@pytest.mark.parametrize("arguments, samples", [
    (("--state", "N,g"), 450), (("--zone", "query"), 250), (("--focus", "^encode$"), 700),
    (("--from", "0.5", "--to", "0.8"), 300), (("--only-pid", "42"), 1000),
    (("--group", "mods/([^/]+)", "--zone", "json"), 700),
    (("--zone", "query", "--zone", "(none)"), 300), (("--zone", "query", "--zone", "query"), 250),
    (("--focus", "^find$", "--focus", "rep$"), 450),
    (("--focus", "(?i)^FIND$", "--focus", "ENCODE"), 250),
    (("--focus", "(f)ind", "--focus", r"^(a)(p)\2", "--focus", r"\Qx"), 950),
    (("--group", "mods/(db)", "--group", "mods/(json)", "--zone", "db", "--zone", "json"), 950)])
def test_filters_apply_to_every_format(shop, tmp_path, arguments, samples):
    assert report("-i", shop, *arguments)["samples"] == samples
    assert sum(folded("-i", shop, *arguments).values()) == samples
    vmtop("report", "-i", shop, *arguments, "-o", tmp_path / "part.pb.gz")
    part, whole = report("-i", tmp_path / "part.pb.gz"), report("-i", shop, *arguments)
    assert all(part[key] == whole[key] for key in ("samples", "states", "zones", "duration"))


def test_a_repeated_filter_is_named_whole(shop):
    text = vmtop("report", "-i", shop, "--zone", "query", "--zone", "reply", "--focus", "find",
                 "--focus", "rep").stdout
    assert "Only zone query or reply, focus find|rep: 45.0% of 1,000 samples" in text


def test_a_repeated_route_keeps_each(tmp_path):
    path = made_up.write(tmp_path / "routes.pb.gz", [
        made_up.Samples(range(count), "I", [], route=route)
        for route, count in (("/a", 1), ("/b", 2), ("/c", 4))], 1)
    assert report("-i", path, "--route", "/a", "--route", "/c")["samples"] == 5


@pytest.mark.parametrize("key, first", [("self", "encode"), ("total", "serve"),
                                        ("children", "serve"), ("name", "[host]")])
def test_sort(shop, key, first):
    assert report("-i", shop, "--view", "functions", "--sort", key)["functions"][0]["name"] == first


@pytest.mark.parametrize("rule, status", [
    ("G>19", 3), ("G>20", 0), ("G >= 20%", 3), ("N<30", 3), ("I+G>60", 3), ("zone:reply>69.9", 3),
    ("zone:query>25", 0), ("func:encode>60", 3), ("self:encode>60", 0), ("func:.>100", 0)])
def test_budgets(shop, rule, status):
    result = vmtop("report", "-i", shop, "--fail-if", "J>1", "--fail-if", rule, status=status)
    assert "Interpreted" in result.stdout
    assert (rule in result.stderr) == bool(status)


def test_a_budget_never_passes_silently_for_want_of_data(shop):
    assert "no samples" in vmtop("report", "-i", shop, "--zone", "typo", "--fail-if", "G>20",
                                 status=1).stderr
    assert "no VM states" in vmtop("report", "-i", "-", "--fail-if", "G>20", input="a;b 500\n",
                                   status=1).stderr
    assert "nothing in this profile matches" in vmtop("report", "-i", shop, "--fail-if",
                                                      "zone:typo>1").stderr


def test_too_few_samples_are_pointed_out_without_spoiling_the_data(shop):
    few = ("report", "-i", shop, "--to", "0.025")
    assert "only 25 samples, a share may be out by 20 points" in vmtop(*few).stdout
    result = vmtop(*few, "--format", "folded")
    assert result.stdout == "app.lua:serve;json/init.lua:encode 25\n"
    assert "Too few samples" in result.stderr
    assert report("-i", shop)["notes"] == []


@pytest.mark.parametrize("arguments, words", [
    ("--view nope", "functions, jit, latency, lines"), ("--format xml", "json, csv"),
    ("--sort size", "total"),
    ("--mode q", "f F l"), ("--mode v --view tree", "not both"), ("--state X", "N, I, C"),
    ("--focus (", "regular expression"), ("--from 2 --to 1", "later than"), ("-p 1", "not both"),
    ("--fail-if G", "with the quotes"), ("--fail-if Q>1", "not N, I"), ("--wall", "need a target"),
    ("--fail-if G>x", "percentage"), ("--path-map x", "PREFIX=LABEL"), ("extra", "-i FILE"),
    ("--only-pid 42 --only-pid 43", "both '42' and '43'"),
    ("--view tree --view lines", "one value"), ("-e cpu -e alloc", "one value"),
    ("--from 1 --to 2 --from 3 --to 4", "one value"), ("--mode v --mode z", "one value"),
    ("-o a -o b", "one value"), ("--name a --name b", "one value"),
    ("-i - -i -", "only one of the files")])
def test_usage_errors_name_the_remedy(shop, arguments, words):
    result = vmtop("report", "-i", shop, *arguments.split(), status=2)
    assert words in result.stderr and not result.stdout


@pytest.mark.parametrize("arguments, words", [
    ("--state G", "no VM states"), ("--mode v", "no VM states"), ("--from 1", "does not say when"),
    ("--view stalls", "times and states"), ("--per 10", "whole run")])
def test_a_question_that_the_file_cannot_answer_is_refused(arguments, words):
    assert words in vmtop("report", "-i", "-", *arguments.split(), input="a;b 5\n", status=1).stderr


def test_the_input_is_never_overwritten(shop):
    before = shop.read_bytes()
    vmtop("report", "-i", shop, "-o", shop, status=2)
    vmtop("report", "-i", "-", "-i", shop, "-o", shop, status=2)
    vmtop("diff", shop, shop, "-o", shop, status=2)
    assert shop.read_bytes() == before


def test_hostile_names_stay_text(tmp_path):
    names = ["=cmd|'/c calc'!A1", '<b a="1">&lt]]>', 'a,"b"', "привет 世界", "x\uffff"]
    path = tmp_path / "names.folded"
    path.write_bytes("".join(f"{name} 200\n" for name in names).encode()
                     + b"\x1b[2Jwipe\xff 200\nphase 2 200\n")
    names += ["\ufffd[2Jwipe\ufffd", "phase 2"]

    assert {f["name"] for f in report("-i", path)["functions"]} == set(names)
    table = rows(vmtop("report", "-i", path, "--view", "functions", "--format", "csv").stdout)
    assert {row["name"] for row in table} == {"'" + names[0], *names[1:]}
    picture = ElementTree.fromstring(vmtop("report", "-i", path, "--format", "svg").stdout)
    assert {text.text for text in picture.iterfind(".//{*}text")} \
        > {name.replace("\uffff", "\ufffd") for name in names}
    assert ("phase_2",) in folded("-i", path)
    assert "\x1b" not in vmtop("report", "-i", path, "--focus", "\x1b|wipe").stdout
