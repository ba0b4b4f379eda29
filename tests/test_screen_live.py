# SPDX-License-Identifier: GPL-2.0-only
"""The screen and -b over running processes."""
import os
import re
import signal

import pytest

from harness import (UNPRIVILEGED, VMTOP, children, lua_command, program, report, run, vmtop,
                     wait_until_busy)

pytest_plugins = ["tmux_terminal"]

FAST = ("-d", "0.1", "-F", "997")
HUNDREDS = r"Samples (\d{3}|\d+,\d{3}) "
MOSTLY = r" +(8[5-9]|9\d|100)\.\d%"


def samples(text):
    return int(re.search(r"Samples ([\d,]+)", text)[1].replace(",", ""))


def lua(code):
    return (program("luajit"), "-e", code)


def test_states_zones_and_source(terminal, workload, backend):
    target = workload("zones.lua", 100)
    terminal.start(*FAST, "--backend", backend, "-p", target.pid)
    terminal.expect(rf"luajit {target.pid} · {backend} 997 Hz · LuaJIT 2\.1", r"CPU \d+%",
                    r"Heap [\d.]+ [KM]iB", HUNDREDS, "Compiled" + MOSTLY, r"last [\d.]+ s",
                    r"▾ ai\n.* pathfinding", "physics", MOSTLY + ".*zones.lua:burn")
    terminal.press("Enter").expect("Callers", r"\d +for i = 1, n do x =")
    terminal.quit()
    assert target.poll() is None


def test_pause_save_and_reset(terminal, workload, tmp_path):
    terminal.start(*FAST, "--window", "0", "-p", workload("zones.lua", 100).pid).expect(HUNDREDS)
    paused = samples(terminal.press("p").expect("PAUSED"))
    terminal.press("2").expect("▾.*zones.lua")
    assert samples(terminal.press("w").expect(r"Saved as vmtop-\d+-\d+\.pb\.gz")) == paused
    assert report("-i", *tmp_path.glob("vmtop-*.pb.gz"))["samples"] == paused
    terminal.press("p").until(lambda text: samples(text) > paused + 500, "more samples")
    terminal.press("r").until(lambda text: samples(text) < paused + 500, "fewer samples")
    terminal.expect(HUNDREDS, r"luajit \d+", "zones.lua:burn")


@pytest.mark.once
def test_totals_outlast_old_times_and_stacks(terminal, spawn, tmp_path):
    # Each sample is under a function that is never seen again.
    target = spawn(*lua("""
        local function dive(depth)
          if depth > 0 then return dive(depth - 1) + 1 end
          for _ = 1, 1e4 do depth = (depth + 1) % 7 end
          return depth
        end
        jit.off()
        for n = 1, math.huge do load("return (...)(10) + 1", "@chunk" .. n)(dive) end"""))
    wait_until_busy(target)
    terminal.start("-F", "10000", "-d", "0.2", "--window", "0.5", "-p", target.pid)
    terminal.expect(HUNDREDS)
    counts = [samples(terminal.press("t").expect("totals"))]

    def folded_yet(text):
        counts.extend(map(samples, re.findall(r"Samples [\d,]+ ", text)))
        return "[older stacks]" in text
    terminal.until(folded_yet, "old stacks folded", patience=120)
    shown = samples(terminal.press("p", "w").expect("Saved as"))
    assert counts == sorted(counts) and shown >= counts[-1]
    saved, = tmp_path.glob("vmtop-*.pb.gz")
    assert report("-i", saved)["samples"] == shown
    assert report("-i", saved, "--from", "0.001")["samples"] < shown - 1000


def test_a_failed_save_says_why_and_what_to_press(terminal, workload, tmp_path):
    terminal.start(*FAST, "-p", workload("zones.lua", 100).pid, prefix=("env", "-C", "/proc"))
    terminal.expect("zones.lua:burn")
    terminal.press("w").expect("Not saved: .*vmtop-", r"press\s+W\s+to", without=[" -o"])
    terminal.press("W", str(tmp_path), "Enter").expect("Saved as")
    assert report("-i", *tmp_path.glob("vmtop-*.pb.gz"))["samples"] > 0


def test_the_window_slides_and_totals_stay(terminal, workload):
    target = workload("states.lua", "I", 100)
    terminal.start(*FAST, "--window", "0.5", "-p", target.pid).expect("Interpreted" + MOSTLY)
    target.send_signal(signal.SIGSTOP)
    terminal.expect("Idle: no samples", r"key\s+8", "Samples 0 ")
    terminal.press("t").expect("totals", "Interpreted" + MOSTLY, "states.lua:arithmetic")


def test_the_last_figures_stay_up(terminal, workload):
    target = workload("callers.lua", 100)
    terminal.start(*FAST, "-p", target.pid).expect("callers.lua:checksum")
    target.kill()
    target.wait()
    terminal.expect("ENDED", "callers.lua:checksum", without=["Pause"])
    terminal.press("2").expect("callers.lua:encode")
    terminal.quit()


def test_a_launched_commands_output_has_its_own_page(terminal):
    terminal.start(*FAST, "--", *lua(
        r'print("\27[31mgree" .. "ting\27[0m") io.stdout:flush() while true do end'))
    terminal.expect(HUNDREDS, without=["greeting"])
    command, = children(terminal.pid)
    terminal.press("o").expect("Output of luajit", "^ greeting$")
    assert "greeting" not in terminal.quit()
    terminal.expect_ended(command)


def test_a_failing_command_shows_why(terminal):
    terminal.start(*FAST, "--", *lua(
        'while os.clock() < 0.5 do end io.stderr:write("out of cheese\\n") os.exit(7)'))
    terminal.expect("FAILED 7", "luajit failed with status 7", "out of cheese")
    terminal.press("Back").expect("Functions")
    assert "out of cheese" in terminal.quit(status=7)


@pytest.mark.parametrize("delay", [0, 0.6], ids=["at once", "once open"])
def test_a_command_with_no_vm_is_an_error(terminal, delay):
    terminal.start("--", "sh", "-c", f"echo last words; sleep {delay}")
    text = terminal.expect_restored("exit status 1$")
    assert text.startswith("last words\nvmtop: ") and "VM" in text


def test_a_process_with_no_vm_is_an_error(terminal, spawn):
    target = spawn("sleep", 100)
    text = terminal.start("-p", target.pid).expect_restored("exit status 1$")
    assert text.startswith("vmtop: no ") and f"process {target.pid}" in text


def test_ctrl_z_and_ctrl_c_with_a_launched_command(terminal):
    terminal.start(*FAST, "--", *lua_command("zones.lua", 100)).expect("physics")
    command, = children(terminal.pid)
    terminal.press("C-z").expect_restored("stopped; Enter goes on")
    before = samples(terminal.press("Enter").expect("physics"))
    terminal.until(lambda text: samples(text) > before + 100, "more samples")
    # The command gets Ctrl-C too, and may be the first to end.
    terminal.press("C-c").expect_restored("exit status (0|1|130)$")
    terminal.expect_ended(command)


def test_waiting_and_stalls_under_wall(terminal):
    terminal.start(*FAST, "--wall", "--", *lua('local function nap() os.execute("sleep 100") end '
                                               "while os.clock() < 0.1 do end nap()"))
    terminal.expect(r"waiting +[5-9]\d\.\d%", "Waiting", "execute")
    terminal.press("8").expect("Length", r"\d ms .*execute")
    terminal.quit()


def test_a_hang_up_ends_a_launched_command(terminal, no_leak_check):
    terminal.start(*FAST, "--", *lua_command("zones.lua", 100)).expect("physics")
    command, = children(terminal.pid)
    terminal.hang_up()
    terminal.expect_ended()
    terminal.expect_ended(command)


def test_with_no_target_it_follows_every_vm(terminal, workload, spawn, pid_namespace):
    terminal.start(*FAST, prefix=pid_namespace).expect("No VM yet")
    for state in "NI":
        spawn(*pid_namespace, *lua_command("states.lua", state, 100))
    terminal.expect("luajit, 2 processes")
    terminal.press("5").expect(r"^ +\d+ +luajit +[1-9]\d\.\d%.*\n +\d+ +luajit +[1-9]\d\.\d%")
    terminal.press("Enter").expect(r"Only pid \d+", r"(Compiled|Interpreted)" + MOSTLY)
    terminal.quit()


def test_batch_prints_count_frames(workload):
    target = workload("zones.lua", 100)
    text = vmtop("-b", "-n", "3", "-d", "0.2", "--window", "0", "-p", target.pid).stdout
    frames = re.split(r"^(?=vmtop \d)", text, flags=re.M)[1:]
    assert len(frames) == 3 and "\033" not in text
    assert samples(frames[0]) < samples(frames[2])
    assert f"luajit {target.pid}" in frames[2] and "zones.lua:burn" in frames[2]


def test_batch_ends_with_the_command_and_has_its_status():
    result = vmtop("-d", "60", "--", *lua('while os.clock() < 0.3 do end print("bye") os.exit(5)'),
                   status=5)
    assert result.stdout.count("vmtop 0:0") == 1 and samples(result.stdout) > 20
    assert "bye" in result.stderr and "bye" not in result.stdout


def test_batch_counts_only_from_and_to(workload):
    target = workload("zones.lua", 100)
    text = vmtop("-d", "60", "--wall", "--from", "1", "--to", "1.3", "-p", target.pid).stdout
    assert 0 < samples(text) < 199


def test_batch_prints_a_last_frame_when_interrupted(workload, spawn):
    top = spawn(VMTOP, "-d", "0.1", "-p", workload("zones.lua", 100).pid)
    assert top.stdout.readline().startswith("vmtop ")
    os.kill(top.pid, signal.SIGINT)
    assert "\nvmtop " in top.communicate()[0] and top.returncode == 0


def test_batch_stops_quietly_at_a_closed_pipe():
    result = run("bash", "-o", "pipefail", "-c", '"$@" | head -1', "bash", VMTOP, "-d", "0.1", "--",
                 *lua("while true do end"))
    assert result.stdout.startswith("vmtop ") and not result.stderr


def test_nginx_workers_are_listed(terminal, nginx):
    server = nginx('location / { content_by_lua_block { local x = 0 '
                   'for i = 1, 1e5 do x = (x + i) % 7 end ngx.say(x) } }', workers=2)
    server.load()
    terminal.start(*FAST, "-p", server.pid).expect(r"nginx, \d processes", "content_by_lua")
    terminal.press("5").expect(*(rf"^ +{pid} +nginx +\d" for pid in server.workers()))


def test_opening_routes_starts_reading_them(terminal, nginx, backend, tmp_path):
    server = nginx("location / { content_by_lua_block { local x = 0 "
                   "for i = 1, 1e6 do x = (x + i) % 7 end ngx.say(x) } }")
    server.load("/busy")
    terminal.start(*FAST, "--backend", backend, "--window", "0", "-p", server.pid)
    before = samples(terminal.expect(HUNDREDS))
    terminal.press("7").expect(r"Routes are read.* since 0:\d\d",
                               r"^ +[\d.]+% +(\d{3}|\d+,\d{3}) .*/busy$")
    terminal.press("p", "w").expect("Saved as")
    saved = report("-i", *tmp_path.glob("vmtop-*.pb.gz"), "--view", "routes")
    routes = {row["name"]: row for row in saved["routes"]}
    unread = routes["(not read)"]["value"]
    share = 100 * routes["/busy"]["value"] / (saved["samples"] - unread)
    assert unread >= before and sum(row["value"] for row in routes.values()) == saved["samples"]
    assert routes["/busy"]["share"] == pytest.approx(share, abs=0.01) and share > 50
    terminal.press("Enter").expect(f"Only route /busy: {share:.1f}% of all samples since")
    terminal.quit()


@pytest.mark.parametrize("prefix", [(), UNPRIVILEGED], ids=["root", "unprivileged"])
def test_opening_stalls_starts_measuring_them(terminal, prefix, public_path):
    silent = public_path / "silent"
    os.mkfifo(silent)
    silent.chmod(0o666)
    terminal.start("-d", "0.1", "--window", "0", "--", *lua(f"""
        local function hold_up() io.open("{silent}", "r+"):read() end
        while os.clock() < 0.1 do end
        hold_up()"""), prefix=prefix)
    terminal.expect(r"199 Hz ·", r"luajit \d+", r"Samples [1-9]")
    terminal.press("8").expect("997 Hz wall", r"Stalls are measured.* since 0:\d\d",
                               r"\d{3} ms .*read\s+<\s+[^<]*hold_up")
    # Waiting time stays out of the other pages: a tenth of a second is 20 samples.
    assert samples(terminal.press("1").expect("199 Hz ·", without=["aiting"])) < 60
    terminal.press("p", "8").expect("PAUSED", "hold_up")
    terminal.press("r").expect("since 0:00", "hold_up", without=["PAUSED"])
    terminal.press("7").expect(r"Routes cannot be measured: process \d+ \(luajit\) is not nginx")
    terminal.quit()


def test_no_live_page_names_a_flag(terminal, workload):
    terminal.start("-d", "0.1", "-p", workload("states.lua", "G", 100).pid, size=(200, 80))
    terminal.expect("states.lua:")
    terminal.expect_no_flag_on_any_page()


def test_counting_calls_says_why_there_are_no_stalls_or_routes(terminal):
    terminal.start("-d", "0.1", "--event", "calls", "--", *lua(
        "local function step() end while true do step() end")).expect("step")
    for key, tab in [("7", "Routes"), ("8", "Stalls")]:
        terminal.press(key).expect(f"{tab} cannot be measured: this run counts calls")


def test_it_needs_no_privileges(terminal):
    terminal.start(*FAST, "--", *lua_command("zones.lua", 100), prefix=UNPRIVILEGED)
    terminal.expect("poll 997 Hz", "physics", "zones.lua:burn")
    terminal.press("Enter").expect(r"\d +for i = 1, n do x =")
    terminal.quit()
