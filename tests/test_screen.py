# SPDX-License-Identifier: GPL-2.0-only
"""The screen over recordings whose figures are known, in a real terminal."""
import os
import re
import signal
import unicodedata

import pytest

import made_up
from harness import vmtop
from made_up import Samples

pytest_plugins = ["tmux_terminal"]

SOURCE = """\
local function parse(text)
  local fields = split(text)
\treturn check(fields) -- the hot line
end
local function render(page)
  return page.head .. page.body
end
local function serve(request)
  parse(request)
  render(request)
end
serve(io.read())
"""
SIZES = [(80, 24), (150, 45)]
ENDED = r"q Quit"


def server(folder, **options):
    """1000 samples in 20 s. Parsing fills the first half, and rendering leads the second."""
    source = folder / "app.lua"
    source.write_text(SOURCE)
    main = ("main", str(source), 12, 12)
    parse = [main, ("serve", str(source), 8, 9), ("parse", str(source), 1, 3)]
    render = [main, ("serve", str(source), 8, 10), ("render", str(source), 5, 6)]
    value = 1024 if options.get("unit") == "bytes" else 1
    waits = made_up.WAITING if options.get("wall") else 0
    samples = [
        Samples(range(0, 10000, 20), "N", parse, ("request", "input"), 100, "/upload"),
        Samples(range(10000, 20000, 40), "I", render, ("request",), 200, "/home"),
        Samples(range(10001, 20000, 100), "G", render, ("request",), 200, "/home"),
        Samples(range(10002, 20000, 100), "C", [*parse, ("string.find", "", 0, 0)], ("log",),
                100, "/upload", waits),
        Samples(range(10003, 20000, 200), "host", []),
    ]
    return made_up.write(folder / "server.pb.gz", [s._replace(value=value) for s in samples], 20,
                         [(100, "front"), (200, "back")], lambda ms: ms * 1024, **options)


@pytest.fixture
def screen(terminal, tmp_path):
    def start(*arguments, profile=None, **options):
        path = server(tmp_path, **(profile or {}))
        terminal.start("-i", path, "--source-dir", tmp_path, *arguments, **options).expect(ENDED)
        return terminal
    return start


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_every_view(screen, size):
    terminal = screen(size=size)
    terminal.expect(r"server.pb.gz · 2 processes · bpf 100 Hz · LuaJIT 2.1, GC64 +0:20",
                    r"CPU 80% +Heap 39.1 MiB +Samples 1,000 +Lost 0 +Incomplete 0.0% +totals",
                    r"N Compiled +50.0% ■+·+ +▇+.▁+", r"I Interpreted +25.0% ■+·+ +▁+.?[▃▄]+ ",
                    r"C C code +10.0%", r"G Garbage Collector +10.0%", r"J JIT Compiler +0.0% ·+ ",
                    r"h Host +5.0%", r"85.0% +■+ +▾ request$", r"50.0% +■+ {6,}input$",
                    r"50.0% +60.0% +500 +■+ +app.lua:parse$", r"0.0% +95.0% +0 +app.lua:serve$")
    terminal.press("2").expect(r"95.0% .* ▾ app.lua:main\n.* ▾ app.lua:serve\n"
                               r" +60.0% +50.0% .* ▾ app.lua:parse\n.* string.find\n.*:render$")
    terminal.press("3").expect(r"^ ▏all\n.*▏app.lua:main.*\n.*▏app.lua:serve\n"
                               r" +▏app.lua:parse +▏app.lua:render$", "■ Compiled")
    terminal.press("4").expect(r"Heap size: 3[89].\d MiB", r"^ +3[89].\d MiB {20,}[▁-▇]+█+$",
                               "Garbage Collector: 10.0% of samples", r"^ +0 ▁{20,}█{20,}$",
                               r"0:00 +0:20")
    terminal.press("5").expect(r"100 +front +65.0% +650 +■+ .*\n +200 +back +35.0%")
    terminal.press("7").expect(r"60.0% +600 +■+ +/upload\n +35.0% .*/home")
    terminal.press("8").expect("Stalls need waiting time, which was not recorded")
    terminal.press("?").expect("Keys", "Sort by the next column")
    terminal.press("End").expect("stack could not be read")
    terminal.press("Escape").expect("/upload")
    terminal.press("0").expect("0 Timeline", "Timeline, in steps of", r"^ +0.000 s .*100.0% .*■",
                               r"^ +1[89].[05]00 s .* 0.0% +50.0% +20.0% +20.0% .*■")
    terminal.quit()


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_every_view_of_report_opens_from_the_menu(screen, size):
    terminal = screen(size=size).press("9")
    terminal.expect("View", "summary")
    names = re.findall(r"^ ([a-z][\w-]+)  ", terminal.text().split("Shows")[1], re.M)
    assert {"summary", "lines", "timeline"} <= set(names)
    for name in names:
        terminal.expect_cursor_on(name).press("Enter").expect("Esc Back", without=["Shows"])
        if name == "lines":
            terminal.expect(r"60.0% +60.0% +600 +■+ +app.lua:3 +parse +string.find")
        terminal.press("Back", "Down")
    terminal.quit()


def test_a_state_or_zone_narrows_the_other_panes(screen):
    terminal = screen().press("Tab", "Down", "Enter")
    terminal.expect("Only state I: 25.0% of all samples", r"▸I Interpreted +25.0%",
                    r"N Compiled +50.0%", r"100.0% +■+ +request", r"100.0% +100.0% +250 .*render",
                    without=["parse", "input"])
    terminal.press("2").expect("app.lua:render", "Only state I", without=["parse"])
    terminal.press("1", "Escape").expect("app.lua:parse", without=["Only"])
    terminal.press("Tab", "Down", "Enter")
    terminal.expect("Only zone input: 50.0%", r"N Compiled +100.0%", "log", without=["render"])
    terminal.press("BTab", "Enter").expect(r"No samples match the filter \(state I, zone input\)")


def test_a_process_or_route_narrows_the_screen(screen):
    terminal = screen().press("5", "Down", "Enter")
    terminal.expect("back 200", "CPU 40% +Heap 19.5 MiB", "Only pid 200: 35.0%",
                    "Interpreted +71.4%")
    terminal.press("Back", "7", "Enter").expect("Only route /upload: 60.0%", "Compiled +83.3%")


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_a_function_shows_callers_callees_and_source(screen, size):
    terminal = screen(size=size).press("Enter")
    terminal.expect(r"app.lua:parse +Self 50.0% +Total 60.0%", r"Callers.*Callees",
                    r"60.0% +■+ +app.lua:serve +10.0% +■+ +string.find",
                    r"^ +2 +local fields = split\(text\)$",
                    r"60.0% +60.0% +■+ +string.find 17% +3 {6}return check\(fields\)",
                    r"35.0% +35.0% +■+ +6 +return page.head")
    terminal.expect_cursor_on("return check")
    terminal.press("Tab", "Enter").expect(r"app.lua:serve +Self 0.0%", r"35.0% +10 +render\(")
    terminal.press("Back").expect(r"app.lua:parse +Self")
    terminal.press("Tab", "Enter").expect(r"string.find +Self 10.0%", "no source file")
    terminal.press("Back", "Back").expect("Functions")


def test_lines_keep_their_heat_without_the_source(screen, tmp_path):
    terminal = screen()
    (tmp_path / "app.lua").unlink()
    terminal.press("Enter").expect(r"60.0% +60.0% +■+ +string.find 17% +3$", "app.lua",
                                   without=["return check"])


def test_the_tree_folds(screen):
    terminal = screen().press("2", "Down", "Down", "Left")
    terminal.expect("▸ app.lua:parse", without=["string.find"])
    terminal.press("Left").expect_cursor_on("serve")
    terminal.press("Down", "Right").expect("▾ app.lua:parse", "string.find")
    terminal.press("/", "FIND").expect(r"main\n.*serve\n.*parse\n.*string.find",
                                       without=["render"])


def test_the_flame_graph_zooms(screen):
    terminal = screen().press("3", "Down", "Down", "Down", "Right")
    terminal.expect(r"app.lua:render +Total 35.0% +Self 35.0%")
    terminal.press("Enter").expect(r"^ ▏app.lua:render$", without=["parse"])
    terminal.press("f").expect("Callers")
    terminal.press("Back").expect(r"^ ▏app.lua:render$")
    terminal.press("Back").expect(r"▏app.lua:parse +▏app.lua:render")
    terminal.mouse("app.lua:parse").expect_cursor_on("parse")
    terminal.mouse("app.lua:parse").expect(r"^ ▏app.lua:parse$", without=["render"])


def test_the_cursor_stays_on_its_row_as_the_order_changes(screen):
    terminal = screen().press("Down").expect_cursor_on("render")
    terminal.press("s").expect(r"Total▾.*\n.*(main|serve)")
    terminal.expect_cursor_on("render").press("I").expect(r"Total▴.*\n +5.0%")
    terminal.expect_cursor_on("render").press("<", "t").expect(r"Self▾.*\n +70.0% .*render")
    terminal.expect_cursor_on("render")


def test_the_filter_keeps_matching_rows(screen):
    terminal = screen().press("/", "rendq")
    terminal.expect("Filter: rendq", "No row matches")
    terminal.press("BSpace", "Enter").expect("app.lua:render", "Esc Clear", without=["parse"])
    terminal.press("Escape").expect("app.lua:parse", without=["Filter:"])


def test_the_window_moves_through_a_recording(screen):
    terminal = screen().press("t")
    terminal.expect("last 10 s", "Samples 500", "Compiled +0.0%", "Interpreted +50.0%")
    terminal.press("[").expect("5.0 to 15.0 s", "Compiled +50.0%")
    terminal.press("[", "[", "[").expect(r" 0.0 to 10.0 s", "Compiled +100.0%")
    terminal.press("]", "]", "-").expect("last 5 s", "Samples 250")
    terminal.press("t").expect("totals", "Samples 1,000")


@pytest.mark.parametrize("kind", ["tmux-256color", "xterm-256color"])
def test_the_mouse(screen, kind):
    terminal = screen(env={"TERM": kind}).mouse("Interpreted")
    terminal.expect("Only state I")
    terminal.mouse("Esc All").expect("input", without=["Only"])
    terminal.mouse("Function$").expect("Function▴")
    terminal.mouse("app.lua:render").expect_cursor_on("render")
    terminal.mouse("app.lua:render").expect("Callers")
    terminal.mouse("Tree").expect("▾ app.lua:main")
    terminal.mouse("app.lua:main", button=65).expect_cursor_on("string.find")
    terminal.mouse("q Quit").expect_restored("exit status 0")


def test_an_unknown_key_does_nothing(screen):
    terminal = screen().press("\033[4;99q", "Down")
    terminal.expect_cursor_on("render").expect("Functions", "totals")


def test_filters_and_groups_from_the_command_line(screen):
    terminal = screen("--state", "N,C", "--from", "5", "--group", r"(\w+)\.lua$")
    terminal.expect("Groups", r"100.0% +■+ +app$", "5.0 to 20.0 s", "Compiled +71.4%",
                    "Only state N,C: 46.7%")


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_waiting_time_is_apart(screen, size):
    terminal = screen(profile={"wall": True}, size=size, env={"NO_COLOR": "1"})
    terminal.expect(r"bpf 100 Hz wall", r"waiting +10.0% w", r"C code +10.0% w",
                    r"10.0% +10.0% +100 +10.0% +w+ +string.find")
    terminal.press("8").expect("Length", r"\d ms .*app.lua:parse")


@pytest.mark.parametrize("unit, header, row", [
    ("bytes", "Allocated 1000.0 KiB", r"Bytes.*\n +50.0% +60.0% +500.0 KiB "),
    ("calls", "Calls 1,000", r"Calls.*\n +50.0% +60.0% +500 "),
])
def test_other_units(screen, unit, header, row):
    screen(profile={"unit": unit}).expect(header, row, without=["[Ss]amples", "Hz"])


def test_another_tools_file_on_standard_input(terminal, tmp_path):
    (tmp_path / "stacks").write_text("main;parse 300\nmain;render 100\n")
    terminal.start("-i", "-", prefix=("sh", "-c", 'exec "$@" < stacks', "sh"))
    terminal.expect(r"75.0% +75.0% +300 +parse", without=["States", "Zones"])
    terminal.press("t").expect("has no times")
    terminal.press("4").expect("no times or heap sizes")
    terminal.press("3").expect("▏parse +▏render")


def packages(folder):
    """No zones. Builtins are half of the first module's time."""
    main = ("main", "/app/main.lua", 0, 1)
    encode = [main, ("encode", "/app/json/init.lua", 1, 2)]
    samples = [Samples(range(300), "N", encode),
               Samples(range(300), "C", [*encode, ("string.rep", "", 0, 0)]),
               Samples(range(200), "I", [main, ("find", "/app/db.lua", 1, 2)]),
               Samples(range(100), "I", [main, ("open", "/app/db.lua", 5, 6)]),
               Samples(range(60), "host", []),
               Samples(range(40), "I", [main, ("[incomplete: torn]", "", 0, 0)],
                       flags=made_up.INCOMPLETE)]
    return made_up.write(folder / "packages.pb.gz", samples, 1)


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_with_no_zones_the_pane_shows_modules(terminal, tmp_path, size):
    terminal.start("-i", packages(tmp_path), size=size)
    terminal.expect(r"Modules ─+\n.*60.0% [ ■]+json/init.lua\n.*30.0% [ ■]+db.lua\n"
                    r".*6.0% [ ■▪]+\[host]\n.*4.0% [ ■▪]+\[incomplete: torn]$", without=["Zones"])
    terminal.press("Tab", "Tab", "Down", "Enter")
    terminal.expect("Filter: db.lua", "db.lua:open", without=["encode"])
    terminal.expect_cursor_on("db.lua:find")
    terminal.press("Back").resize(60, 24).expect("encode", "States ─", without=["Modules"])
    terminal.press("BTab").expect("Modules", "json/init.lua")
    terminal.press("9", "/", "tree of zones", "Enter", "Enter")
    terminal.expect(r'require\("jit.zone"\)')


def test_zones_keep_their_pane_once_there_were_any(terminal, tmp_path):
    frames = [("spin", "spin.lua", 1, 2)]
    samples = [Samples(range(0, 5000, 10), "N", frames, ["early"]),
               Samples(range(5000, 20000, 10), "N", frames)]
    terminal.start("-i", made_up.write(tmp_path / "early.pb.gz", samples, 20), "--window", "10")
    before = terminal.expect("Modules", ENDED).split("Functions")[0].count("\n")
    terminal.press("Tab", "Tab", "t").expect("Zones", "early")
    terminal.expect_cursor_on("none")
    after = terminal.press("t").expect("Zones", "None among", "last 10 s")
    assert after.split("Functions")[0].count("\n") == before


def test_parsing_a_module_is_not_its_loaders_time(terminal, tmp_path):
    loader = [("load", "loader.lua", 1, 2), ("loadfile", "", 0, 0)]
    samples = [Samples(range(300), "C", [*loader, ("(parsing big.lua)", "", 0, 0)]),
               Samples(range(100), "C", loader)]
    terminal.start("-i", made_up.write(tmp_path / "start.pb.gz", samples, 1))
    terminal.expect(r"Modules ─+\n.*75.0% [ ■]+\(parsing big.lua\)\n.*25.0% [ ■]+loader.lua$")


def test_a_narrow_table_of_lines_keeps_the_callee(terminal, tmp_path):
    frames = [("render_the_response", "response_formatter.lua", 1, 2), ("string.format", "", 0, 0)]
    terminal.start("-i", made_up.write(tmp_path / "a.pb.gz", [Samples(range(200), "C", frames)], 1))
    terminal.expect(ENDED)
    terminal.press("9", "/", "source line", "Enter", "Enter").expect("Callee", "string.format")


def few_samples(folder):
    frames = [("spin", "/gone/spin.lua", 1, 2)]
    samples = [Samples(range(30), "G", frames), Samples(range(30), "host", [])]
    return made_up.write(folder / "few.pb.gz", samples, 1)


def folded_stacks(folder):
    (folder / "stacks").write_text("main;rare 1\n" + "".join(f"main;f{n} 9\n" for n in range(200)))
    return folder / "stacks"


@pytest.mark.parametrize("write", [few_samples, folded_stacks])
def test_no_page_names_a_flag(terminal, tmp_path, write):
    terminal.start("-i", write(tmp_path), size=(200, 80)).expect(ENDED)
    terminal.expect_no_flag_on_any_page()


def test_a_bar_is_as_long_as_its_share(terminal, tmp_path):
    counts = {"most": 740, "some": 250, "little": 10}
    samples = [Samples(range(count), "N", [(name, "a.lua", pid, pid)], pid=pid, route=f"/{name}")
               for pid, (name, count) in enumerate(counts.items(), 1)]
    path = made_up.write(tmp_path / "a.pb.gz", samples, 1, list(enumerate(counts, 1)))
    stale_size = {"LINES": "24", "COLUMNS": "80"}
    terminal.start("-i", path, size=(150, 45), env=stale_size).expect(ENDED)
    # A whole bar has 24 cells.
    for keys, sign in [("1", "Functions"), ("2", "Total"), ("7", "Route$"), ("5", "PID"),
                       (("9", "/", "functions", "Enter", "Enter"), "Children")]:
        text = terminal.press(*keys).expect(sign, "little", ENDED)
        bars = re.findall(r"^ +\d.*% .*?([■▪]+)", text, re.M)
        assert bars[-3:] == ["■" * 18, "■" * 6, "▪"], text


def test_a_cut_label_keeps_the_name(terminal, tmp_path):
    file = "limit_requests_by_consumer_and_route_and_by_the_hour_of_the_day.lua"
    samples = [Samples(range(100), "I", [(name, file, line, line)])
               for name, line in [("_M.access", 10), ("Limiter:count", 20), ("", 30), ("twin", 40),
                                  ("twin", 50)]]
    terminal.start("-i", made_up.write(tmp_path / "a.pb.gz", samples, 1))
    terminal.expect(r" _M\.access$", " Limiter:count$", r" limit_\w+…:30$", " twin:40$")
    terminal.press("3").expect(r"▏limit_\w+…:30▏Limiter:count +▏_M\.access +▏twin:40 +▏twin:50")
    terminal.resize(42, 24).expect(r"▏count +▏access +▏twin:40▏twin:50")


def test_a_recording_says_why_it_has_no_routes(terminal, tmp_path):
    terminal.start("-i", packages(tmp_path)).expect(ENDED, without=["Routes", "Stalls"])
    terminal.press("7").expect("No sample has a route. While nginx runs, key 7 starts")


def test_a_key_names_the_folder_with_the_sources(terminal, tmp_path):
    path = server(tmp_path)
    (tmp_path / "copy").mkdir()
    (tmp_path / "app.lua").rename(tmp_path / "copy/app.lua")
    terminal.start("-i", path, size=(250, 30)).expect(ENDED)
    terminal.press("Enter").expect("app.lua.*press d to name a folder", without=["return check"])
    terminal.press("d", "absent", "Enter").expect("cannot open the folder absent")
    terminal.press("d", "copy", "Enter").expect("return check")


def test_every_page_survives_every_size(screen):
    terminal = screen()
    pages = ["1", "Enter", "2", "3", "4", "5", "7", "0", "9", "Enter", "?", "1"]
    for width, height in [(1, 1), (2, 50), (300, 2), (12, 5), (30, 9), (45, 12)]:
        terminal.resize(width, height)
        terminal.press(*(key for page in pages for key in (page, "End", "Home")))
    terminal.expect("Compiled +50.0%", "q Quit")
    terminal.resize(30, 7).expect(r"50.0% .*parse", r"\A vmtop", r"q Quit\n\Z")
    terminal.resize(200, 50).expect(r"\A vmtop .{180,}0:20$", r"input", r"q Quit\n\Z")
    terminal.quit()


@pytest.mark.parametrize("env, ascii_only, colours", [
    ({}, False, r"38;5;71"),
    ({"TERM": "xterm"}, False, r"32"),
    ({"LC_ALL": "C"}, True, r"38;5;71"),
    ({"NO_COLOR": "1"}, False, None),
    ({"TERM": "vt100", "LC_ALL": "C"}, True, None),
], ids=["256", "8", "ascii", "NO_COLOR", "vt100"])
def test_plainer_terminals(screen, env, ascii_only, colours):
    terminal = screen(env=env)
    if not colours:
        terminal.expect(r"Compiled +50.0% N+", r"350 +I+G+ +app.lua:render")
    for key, sign in [("1", "Zones"), ("2", "Self"), ("3", "all"), ("4", "Heap size")]:
        assert terminal.press(key).expect(f"{sign}.*$(?s:.*){ENDED}").isascii() == ascii_only
        found = re.findall(r"\033\[([34][0-8][\d;]*)m", terminal.text(colour=True))
        assert bool(found) == bool(colours)
        assert key != "1" or not colours or colours in found
    terminal.quit()


def columns(text):
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) == "W")
               for c in text)


@pytest.mark.parametrize("locale", ["C.UTF-8", "C"])
def test_hostile_names_stay_text(terminal, tmp_path, locale):
    names = ["\033]2;owned\007\033[2J", "%s%n%999d", "日本語" * 20, "cafe\u0301", "\u0301" * 50,
             "two\nlines\r", b"\xff\xfe", "x" * 1000]
    (tmp_path / "odd.lua").write_text("\033]2;owned\007\n" * 20)
    samples = [Samples(range(number, 1000, 10 + number), "N", [(name, "odd.lua", number + 1, 1)],
                       [name], route=name) for number, name in enumerate(names)]
    path = made_up.write(tmp_path / "odd\033[2J.pb.gz", samples, 1, [(100, names[0])])
    terminal.start("-i", path, "--source-dir", tmp_path, env={"LC_ALL": locale})
    text = terminal.expect("odd.lua:%s%n%999d", r"\]2;owned", ENDED)
    assert ("odd.lua:cafe?" if locale == "C" else "odd.lua:cafe\u0301") in text
    for key, sign in [("Enter", "Callers"), ("2", "Total"), ("3", "Compiled"), ("7", "Route$")]:
        lines = terminal.press(key).expect(sign, r"\A vmtop", r"q Quit\n\Z").splitlines()
        assert len(lines) == 24 and max(map(columns, lines)) <= 80
    assert "owned" not in terminal.tmux("display", "-p", "#{pane_title}")
    terminal.quit()


def test_wide_characters_keep_columns_in_line(terminal, tmp_path):
    processes = [(100, "日本語"), (200, "cafe\u0301"), (300, "plain")]
    samples = [Samples(range(100), "N", [], pid=pid) for pid, _ in processes]
    terminal.start("-i", made_up.write(tmp_path / "wide.pb.gz", samples, 1, processes))
    terminal.expect(ENDED)
    text = terminal.press("5").expect("日本語", "cafe\u0301", "plain +33.3%")
    starts = [columns(line.split("33.3%")[0]) for line in text.splitlines() if "33.3%" in line]
    assert len(starts) == 3 and len(set(starts)) == 1


@pytest.mark.parametrize("name, status", [("INT", 0), ("TERM", 0), ("HUP", 0), ("QUIT", 131),
                                          ("ABRT", 134)])
def test_a_signal_restores_the_terminal(screen, name, status):
    terminal = screen()
    os.kill(terminal.pid, getattr(signal, f"SIG{name}"))
    terminal.expect_restored(f"exit status {status}$")


@pytest.mark.once
def test_a_crash_restores_the_terminal(screen):
    terminal = screen()
    os.kill(terminal.pid, signal.SIGSEGV)
    terminal.expect_restored("exit status 139$")


def test_suspending_restores_the_terminal_and_resuming_redraws(screen):
    terminal = screen().press("C-z")
    terminal.expect_restored("stopped; Enter goes on")
    terminal.resize(100, 30).press("Enter").expect(r"\A vmtop .{80,}0:20$", r"q Quit\n\Z")
    terminal.mouse("Tree").expect("▾ app.lua:main")
    terminal.press("C-c").expect_restored("exit status 0$")


@pytest.mark.parametrize("prefix", [(), ("setsid", "--wait")], ids=["signalled", "unsignalled"])
def test_a_hung_up_terminal_ends_it(screen, prefix, no_leak_check):
    terminal = screen(prefix=(*prefix, "sh", "-c", 'echo $$ > pid; exec "$@"', "sh"))
    terminal.hang_up()
    terminal.expect_ended()


def test_errors_come_before_the_screen(terminal):
    text = terminal.start("-i", "absent.pb.gz").expect_restored("exit status 1$")
    assert text.startswith("vmtop: ") and "absent.pb.gz" in text


def test_an_unknown_terminal_is_refused(terminal, tmp_path):
    terminal.start("-i", server(tmp_path), env={"TERM": "teletype-33"})
    assert "type 'teletype-33': set TERM" in terminal.expect_restored("exit status 1$")


def test_off_a_terminal_a_recording_is_printed_once(tmp_path):
    path = server(tmp_path)
    text = vmtop("-i", path).stdout
    assert text.startswith("vmtop 0:20 | 2 processes | LuaJIT 2.1, GC64 | bpf 100 Hz | totals\n"
                           "CPU 80%   Heap 39.1 MiB   Samples 1,000   Lost 0   Incomplete 0.0%\n")
    assert re.search(r"50.0% +60.0% .*app.lua:parse", text) and "\033" not in text
    assert "Samples 250 " in vmtop("-b", "--window", "5", "-i", path).stdout
    text = vmtop("--zone", "absent", "-i", path).stdout
    assert "No samples match the filter (zone absent)" in text


@pytest.mark.parametrize("arguments, complaint", [
    (["-d", "0"], "-d must be at least"),
    (["-n", "0"], "-n takes"),
    (["--window", "601"], "--window takes"),
    (["-i", "x", "-p", "1"], "not both"),
    (["-i", "x", "--wall"], "need a live target"),
    (["-b", "luajit"], "goes after --"),
])
def test_usage_errors(arguments, complaint):
    assert complaint in vmtop(*arguments, status=2).stderr
