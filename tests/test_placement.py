# SPDX-License-Identifier: GPL-2.0-only
"""What the views say of compiled samples whose place is in doubt, over made-up recordings."""
import pytest

import made_up
from harness import folded, report, vmtop
from made_up import APPROXIMATE, BY_ORDER, Samples

pytest_plugins = ["tmux_terminal"]

SOURCE = """\
local function step(x)
  x = x * 3 -- matched
  x = x + 1 -- ordered
  x = sin(x) -- unmapped
  return x / 2 -- half
end
"""
NOTE = "in compiled code that could not be mapped"
LEGEND = "~ Compiled code placed by order or roughly"
MARKER = "[app.lua:step and what it inlined]"


def recording(folder, approximate):
    """1000 samples. The approximate ones are in a call of sin, and alone in their zone."""
    source = folder / "app.lua"
    source.write_text(SOURCE)

    def at(line, count, flags=0, callee=(), zones=()):
        return Samples(range(count), "N", [("step", str(source), 1, line), *callee], zones,
                       flags=flags)

    return made_up.write(folder / "app.pb.gz", [
        at(2, 500 - approximate),
        at(3, 200, BY_ORDER), at(3, 100),
        at(4, approximate, APPROXIMATE, [("sin", "", 0, 0)], ("maths",)),
        at(5, 100, BY_ORDER), at(5, 100)], 1)


def polled(folder):
    source = folder / "app.lua"
    source.write_text(SOURCE)
    frames = [("step", str(source), 1, 0), (MARKER, "", 0, 0)]
    return made_up.write(folder / "polled.pb.gz", [Samples(range(200), "N", frames)], 1)


@pytest.mark.parametrize("approximate, is_noted", [(50, False), (51, True)])
def test_approximate_samples_are_counted_and_noted_past_5_percent(approximate, is_noted, tmp_path):
    path = recording(tmp_path, approximate)
    result = report("-i", path)
    assert result["approximate"] == approximate
    assert any(NOTE in note for note in result["notes"]) == is_noted
    text = " ".join(vmtop("report", "-i", path).stdout.split())
    assert f", {approximate} approximate" in text
    assert (NOTE in text) == is_noted


def test_the_note_goes_by_the_selection(tmp_path):
    [note] = report("-i", recording(tmp_path, 10), "--zone", "maths")["notes"][1:]
    assert note.startswith(f"100% of the samples are {NOTE}")


def test_lines_say_how_they_were_placed_even_when_written_again(tmp_path):
    path, again = recording(tmp_path, 40), tmp_path / "again.pb.gz"
    vmtop("report", "-i", path, "-o", again)
    for each in path, again:
        assert {row["line"]: (row["trace_start"], row["by_order"], row["uncertain"])
                for row in report("-i", each, "--view", "lines")["lines"] if row["file"]} == {
            2: (0, 0, False), 3: (0, 200, True), 4: (40, 0, True), 5: (0, 100, False)}


@pytest.mark.parametrize("mode, figures", [("A", ["  46% ", "  30%~", "   4%~", "  20% "]),
                                           ("Ar", ["  460 ", "  300~", "   40~", "  200 "])])
def test_annotated_source_marks_them(mode, figures, tmp_path):
    result = vmtop("report", "-i", recording(tmp_path, 40), "--mode", mode,
                   "--source-dir", tmp_path)
    assert [line.split("|")[0] for line in result.stdout.splitlines() if "--" in line] == figures
    assert "Cannot annotate" not in result.stdout and LEGEND in result.stderr


def test_the_screen_marks_them(terminal, tmp_path):
    terminal.start("-i", recording(tmp_path, 100), "--source-dir", tmp_path, size=(80, 24))
    terminal.expect(f"10% of the samples are {NOTE}")
    terminal.press("Enter").expect(r"2 {7}x = x \* 3", r"3  ~ {4}x = x \+ 1", r"4  ~ {4}x = sin",
                                   r"5 {7}return", LEGEND)
    terminal.press("?", "End").expect("~ in source")


def test_the_marker_of_a_whole_trace_is_a_leaf_of_a_whole_stack(tmp_path):
    path = polled(tmp_path)
    result = report("-i", path)
    assert result["incomplete"] == 0
    assert [(row["label"], row["self"], row["total"]) for row in result["functions"]] == [
        (MARKER, 200, 200), ("app.lua:step", 0, 200)]

    annotated = vmtop("report", "-i", path, "--mode", "a", "--source-dir", tmp_path)
    assert " 100% | local function step(x)\n" in annotated.stdout
    assert "100% of samples have no line" in annotated.stderr and "~" not in annotated.stderr


def test_that_marker_is_not_taken_for_a_file_in_folded_stacks(tmp_path):
    text = tmp_path / "polled.folded"
    vmtop("report", "-i", polled(tmp_path), "-o", text)
    assert folded("-i", text) == {("app.lua:step", MARKER): 200}
    assert [report("-i", text)["functions"][0][key] for key in ("name", "file")] == [MARKER, ""]
