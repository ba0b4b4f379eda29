# SPDX-License-Identifier: GPL-2.0-only
"""The flame graphs and the HTML page, used in Chromium as a person would use them."""
import json
import re

import pytest

import made_up
from browser import CTRL, SHIFT, Browser
from harness import Processes, report, vmtop, wait_for
from made_up import WAITING, Samples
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


TIMELINE, CHART = "document.querySelector('.timeline')", "document.querySelector('canvas')"
FRAMES = """[...document.querySelectorAll(".frame")].map(e => [e.firstChild.textContent,
    e.dataset.start, e.getAttribute("y"), e.querySelector(".box").getAttribute("fill")])"""


def show_in_time(show, path, *options):
    page = show("html", "report", "-i", path, *options)
    wait_for(lambda: not page.texts(".stretch[hidden], .order[hidden]"), "the page's data")
    return page


def stretch_of(page):
    return page.evaluate("[...document.querySelectorAll('.stretch input')].map(e => e.value)")


def calls(*names):
    return [(name, "game.lua", ord(name[0]), 200) for name in names]


def write_game(path, slow="rebuild", **options):
    """Frames of 20 ms for two seconds, and a second thread. One frame has 300 ms more."""
    usual = [ms for ms in range(1, 2000) if not 1000 < ms <= 1300]
    return made_up.write(path, [
        Samples([ms for ms in usual if ms % 20 < 7], "N", calls("main", "update")),
        Samples([ms for ms in usual if ms % 20 >= 7], "C", calls("main", "nap"), flags=WAITING),
        Samples(range(1001, 1301), "I", calls("main", "update", slow), ("world",)),
        Samples(range(1, 500), "G", calls("loader"), tid=101)], 2, hz=1000, **options)


@pytest.mark.parametrize("unit, options", (
    ("samples", ()), ("bytes", ()), ("samples", ("--state", "N,I", "--min", 20))))
def test_dragging_gives_the_graph_of_that_time(show, tmp_path, unit, options):
    path = write_game(tmp_path / "game.pb.gz", unit=unit)
    page = show_in_time(show, path, *options)
    whole = page.evaluate(FRAMES)
    page.drag(page.point(TIMELINE, 0.6145), page.point(TIMELINE, 0.2235))
    narrowed, totals = page.evaluate(FRAMES), page.texts(".stretch output")[0]
    assert stretch_of(page) == ["0.446", "1.23"] and narrowed != whole
    assert "--from 0.446 --to 1.23" in page.texts(".stretch .hint")[0]
    assert totals.startswith(narrowed[0][0].split("\n")[1].split(", ")[0])

    page.click(frame("game.lua:update"))
    assert share_drawn(page, "game.lua:update") == 100
    page.click("document.querySelector('.whole')")
    assert page.evaluate(FRAMES) == whole and stretch_of(page) == ["0", "2"]
    assert show_in_time(show, path, *options, "--from", 0.446, "--to", 1.23).evaluate(
        FRAMES) == narrowed


def test_a_stretch_is_chosen_by_a_click_or_by_keys(show, tmp_path):
    page = show_in_time(show, write_game(tmp_path / "game.pb.gz"))
    page.click(TIMELINE, 0.555)
    assert stretch_of(page) == ["1.1", "1.12"] and share_drawn(page, "game.lua:rebuild") == 100
    page.press("ArrowLeft")
    page.press("ArrowRight", "ArrowRight", modifiers=SHIFT)
    assert stretch_of(page) == ["1.08", "1.14"]
    assert page.texts(".stretch output") == [
        "60 samples (60 ms) in 60 ms · 2.4% of all · Interpreted 100%"]
    page.press("Escape", "ArrowRight")
    assert stretch_of(page) == ["0", "0.02"]
    page.evaluate("document.querySelector('.to').select()")
    page.press(*"0.007")
    page.click("document.querySelector('h1')")
    assert page.texts(".stretch output")[0].startswith("12 samples")


def chart_tip(page, across, row, track=1):
    """What the tooltip says over a row of the chart, counted from 0 through all tracks."""
    page.mouse("mouseMoved", page.point(CHART, across, 22 + 24 * track + 18 * row + 9))
    return "".join(page.texts(".tip:not([hidden])")).split("\n")


def test_the_flame_chart_tells_of_slices_and_zooms(show, tmp_path):
    name = "</script><img src=x onerror='ran = 1'>"
    page = show_in_time(show, write_game(tmp_path / "game.pb.gz", name))
    assert chart_tip(page, 0.55, 2) == [f"game.lua:{name}", "300 ms from 1 s, 300 samples",
                                        "Interpreted 100%, line 200, zone world"]
    assert chart_tip(page, 0.1, 3, track=2)[:2] == ["game.lua:loader",
                                                    "499 ms from 0 s, 499 samples"]
    assert chart_tip(page, 0.3, 3, track=2) == [""]
    red, green, blue, alpha = page.evaluate(
        f"[...{CHART}.getContext('2d').getImageData(200, 22 + 48 + 4 * 18 + 1, 1, 1).data]")
    assert (bytes((red, green, blue)).hex(), alpha) == ("f4877e", 255)

    page.click(CHART, 0.55, 22 + 24 + 2 * 18 + 9)
    assert page.texts(".order output") == ["0.97 s to 1.33 s"]
    page.drag(page.point(CHART, 0.75), page.point(CHART, 0.25))
    assert page.texts(".order output") == ["1.15 s to 1.51 s"]
    page.mouse("mouseWheel", page.point(CHART), deltaX=0, deltaY=-100, modifiers=CTRL)
    wait_for(lambda: page.texts(".order output") == ["1.24 s to 1.42 s"], "the wheel to zoom")
    page.press("ArrowLeft", "-")
    assert page.texts(".order output") == ["1.105 s to 1.465 s"]
    page.click("document.querySelector('.back')")
    assert page.texts(".order output") == ["0 s to 2 s"]
    page.click(TIMELINE, 0.555)
    assert page.texts(".order output") == ["1.1 s to 1.12 s"]
    assert page.evaluate("window.ran") is None and page.texts("img") == []


def test_a_long_recording_makes_a_small_page_with_exact_figures(show, tmp_path):
    """It is over both budgets. Each sample is a slice of its own, but for one slow call."""
    pids = range(100, 121)
    samples = [Samples(range(1 + first, 10000, 2), "NI"[first], calls(name), pid=pid)
               for pid in pids for first, name in enumerate(("accept", "parse"))]
    samples += [Samples(range(4001, 4501), "C", calls("serve", "hang"), pid=99),
                Samples((4600,), "G", calls("accept", "rare"), pid=99)]
    path = made_up.write(tmp_path / "long.pb.gz", samples, 10, hz=1000)
    page = show_in_time(show, path)
    assert (tmp_path / "result.html").stat().st_size < 150_000
    assert chart_tip(page, 0.42, 1)[:2] == ["game.lua:hang", "500 ms from 4 s, 500 samples"]
    assert chart_tip(page, 0.42, 2, track=2) == ["[shorter slices]", "10 s from 0 s, 9,999 samples"]

    page.drag(page.point(TIMELINE, 0.423), page.point(TIMELINE, 0.477))
    narrowed, window = page.evaluate(FRAMES), ("--from", 4.2, "--to", 4.8)
    assert stretch_of(page) == ["4.2", "4.8"]
    assert f"{report('-i', path, *window)['samples']:,} samples" in page.texts(".stretch output")[0]
    assert show_in_time(show, path, *window).evaluate(FRAMES) == narrowed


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
