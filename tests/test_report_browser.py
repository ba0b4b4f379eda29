# SPDX-License-Identifier: GPL-2.0-only
"""The flame graphs and the HTML page, used in Chromium as a person would use them."""
import json
import re

import pytest

import made_up
from browser import Browser
from harness import Processes, vmtop
from made_up import Samples
from scripted import write_shop

pytestmark = pytest.mark.once


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    with Processes() as spawn:
        yield Browser(spawn, tmp_path_factory.mktemp("chromium"))


@pytest.fixture
def show(chromium, tmp_path):
    """show("svg", *arguments) opens what that vmtop command writes."""
    def open_result(suffix, *arguments):
        vmtop(*arguments, "-o", tmp_path / f"result.{suffix}")
        chromium.open(tmp_path / f"result.{suffix}")
        return chromium
    yield open_result
    assert not chromium.complaints()


def frame(label, index=0):
    return f"""[...document.querySelectorAll(".frame")]
        .filter(e => e.querySelector("title").textContent.startsWith({json.dumps(label + chr(10))}))
        [{index}].querySelector(".box")"""


def share_drawn(page, label):
    width = "{}.getBoundingClientRect().width".format
    return round(100 * page.evaluate(f"{width(frame(label))} / {width(frame('all'))}"))


def colour(page, label, index=0):
    return bytes.fromhex(page.evaluate(f"{frame(label, index)}.getAttribute('fill')")[1:])


@pytest.mark.parametrize("suffix", ("svg", "html"))
def test_the_flame_graph_zooms_and_searches(show, tmp_path, suffix):
    page = show(suffix, "report", "-i", write_shop(tmp_path / "shop"))
    labels = ("json/init.lua:encode", "string.rep", "db/init.lua:find")
    assert [share_drawn(page, label) for label in labels] == [70, 20, 25]
    assert len({colour(page, label) for label in labels}) == 3

    page.click(frame(labels[0]))
    assert [share_drawn(page, label) for label in labels] == [100, 29, 0]
    page.click("document.querySelector('.reset')")
    assert share_drawn(page, labels[0]) == 70

    page.press(*"/encode|rep")
    assert page.texts(".matched") == ["Matched 70.0%"]
    assert page.texts(".match text") == list(labels[:2])
    page.press("Escape")
    assert page.texts(".match") == []


def label_shown(page, label, index=0):
    """The frame's text, which must lie within it."""
    text, overflow = page.evaluate(f"""(box => {{
        const text = box.parentNode.querySelector("text");
        return [text.textContent, text.getBoundingClientRect().right -
                                  box.getBoundingClientRect().right];
    }})({frame(label, index)})""")
    assert overflow <= 0
    return text


LONG_FILE = "limit_requests_by_consumer_and_route.lua"
NAMED, LONG_NAMED, NAMELESS = (f"{LONG_FILE}:{end}" for end in ("_M.access", "a" + "b" * 60, 30))


def write_plugin(path):
    functions = [("_M.access", 10), ("a" + "b" * 60, 20), ("", 30)]
    samples = [Samples(range(100), "I", [(name, LONG_FILE, line, line)])
               for name, line in functions]
    return made_up.write(path, [*samples, Samples(range(700), "I", [("f", "f.lua", 1, 1)])], 1)


@pytest.mark.parametrize("suffix, command",
                         [("svg", "report"), ("html", "report"), ("svg", "diff")])
def test_a_cut_label_keeps_the_name(show, tmp_path, suffix, command):
    path = write_plugin(tmp_path / "plugin.pb.gz")
    page = show(suffix, command, *((path, path) if command == "diff" else ("-i", path)))
    assert label_shown(page, NAMED) == "_M.access"
    assert re.fullmatch("ab+…", label_shown(page, LONG_NAMED))
    assert re.fullmatch(r"limit_\w+…:30", label_shown(page, NAMELESS))
    page.click(frame(NAMED))
    assert label_shown(page, NAMED) == NAMED
    page.press("Escape", *"/consumer")
    assert label_shown(page, NAMED) == "_M.access"
    assert page.texts(".matched")[0].startswith("Matched 30.0%")


def test_labels_are_cut_without_the_script_too(tmp_path):
    picture = vmtop("report", "-i", write_plugin(tmp_path / "plugin.pb.gz"), "--format", "svg")
    assert {"_M.access", "a" + "b" * 14 + "…", "limit_reques…:30", "f.lua:f"} <= set(
        re.findall(r">([^<]*)</text>", picture.stdout))


def test_a_bar_on_the_page_is_as_long_as_its_share(show, tmp_path):
    page = show("html", "report", "-i", write_plugin(tmp_path / "plugin.pb.gz"), "--view",
                "functions")
    assert page.evaluate("""[...document.querySelectorAll("td rect")].map(bar =>
        Math.round(100 * bar.getBoundingClientRect().width / bar.parentNode.clientWidth))""") == [
            70, 10, 10, 10]


def test_the_page_has_a_timeline_and_sorts_its_tables(show, tmp_path):
    page = show("html", "report", "-i", write_shop(tmp_path / "shop"), "--view", "tree")
    steps = page.texts(".chart title")
    assert steps[0].endswith("I 100%") and steps[-1].endswith("host 100%")

    by_name = "[...document.querySelectorAll('th')].find(e => e.textContent == 'Function')"
    page.click(by_name)
    assert page.texts("td.name") == ["[host]", "app.lua:serve", "db/init.lua:find",
                                     "json/init.lua:encode", "string.rep"]
    page.click("document.querySelector('th')")
    assert page.texts("td:first-child") == ["95.0%", "70.0%", "20.0%", "25.0%", "5.0%"]
    page.click("document.querySelector('th')")
    assert page.texts("td:first-child") == ["5.0%", "95.0%", "25.0%", "70.0%", "20.0%"]


@pytest.mark.parametrize("suffix", ("svg", "html"))
def test_markup_in_a_name_is_shown_and_not_run(show, tmp_path, suffix):
    name = "</title></script>]]><script>window.ran = 1</script><img src=x onerror='ran = 1'>"
    (tmp_path / "names").write_text(f"main;{name} 200\n")
    page = show(suffix, "report", "-i", tmp_path / "names", "--focus", "</h1><i>|main")
    page.click(frame(name))
    assert page.texts(".status")[0].startswith(name)
    assert page.evaluate("window.ran") is None and page.texts("img, i") == []


def test_the_differential_graph_shows_both_sides(show, tmp_path):
    page = show("svg", "diff", write_shop(tmp_path / "before"),
                write_shop(tmp_path / "after", encoding=100))
    for side in (0, 1):
        shrunk, grown, same = (colour(page, label, side) for label in
                               ("json/init.lua:encode", "db/init.lua:find", "[host]"))
        assert shrunk[2] - shrunk[0] > 40 and grown[0] - grown[2] > 40
        assert max(same) - min(same) < 20
    page.press(*"/encode")
    assert page.texts(".matched") == ["Matched 70.0% and 50.0%"]
