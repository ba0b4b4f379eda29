# SPDX-License-Identifier: GPL-2.0-only
"""The metrics of vmtop serve that are there to alert on, and the rules that the manual ships."""
import contextlib
import re
import subprocess
import time

import pytest

from harness import ROOT, WORKLOADS, lua_command, program, report, run, wait_for
from scraping import answer, ask, get, metric
from servers import SERVERS

RULES = ROOT / "Documentation/alerts.yml"

pytestmark = pytest.mark.once


@pytest.fixture
def web(nginx):
    return nginx("""
        location / { content_by_lua_block { require("stalling")[ngx.var.uri:sub(2)]() } }
        location /wait { content_by_lua_block { ngx.sleep(1000) } }""",
                 http=f'lua_package_path "{SERVERS}/?.lua;;";')


def start(serve, *arguments):
    server = serve(*arguments)
    wait_for(lambda: metric(server, "vmtop_processes"))
    return server


def text_of(server):
    return get(server.port, "/metrics")[1].decode()


def stalls_over(server, bound):
    text = text_of(server)
    within, count = (sum(map(float, re.findall(rf'^vmtop_stall_seconds_bucket.*le="{le}"}} (.*)',
                                               text, re.M))) for le in (bound, r"\+Inf"))
    return count - within


def assert_never_stuck(server, seconds):
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        assert metric(server, "vmtop_stuck_") == 0
        time.sleep(0.2)


@pytest.mark.parametrize("how, options", [
    ("spin", []), ("nap", []), ("block", []), ("block", ["--backend", "poll"]),
    ("block", ["--wall"])])
def test_a_worker_is_stuck_while_it_is_and_has_then_had_one_stall(serve, web, tmp_path, how,
                                                                  options):
    release = tmp_path / "release"
    if how == "block":
        run("mkfifo", release)
    server = start(serve, "-p", web.pid, *options)
    began = time.monotonic()
    request = ask(web.port, f"/{how}?file={release}")
    wait_for(lambda: metric(server, "vmtop_stuck_workers"), "the worker to be stuck")
    assert metric(server, r'vmtop_stuck_workers\{command="nginx"') == 1
    assert 1 <= metric(server, "vmtop_stuck_seconds") <= time.monotonic() - began
    assert stalls_over(server, "1") == 0
    release.open("w").close()
    assert answer(request)[0] == 200
    length = time.monotonic() - began

    wait_for(lambda: not metric(server, "vmtop_stuck_workers"), "the worker to be free")
    assert metric(server, "vmtop_stuck_seconds") == 0
    assert stalls_over(server, "1") == 1
    assert metric(server, "vmtop_stall_seconds_sum") == pytest.approx(length, abs=0.25)
    run(program("promtool"), "check", "metrics", input=text_of(server))


def test_a_worker_that_was_stuck_before_serve_began_is_seen_and_its_end_too(serve, web, tmp_path):
    run("mkfifo", tmp_path / "never")
    with contextlib.closing(ask(web.port, f"/block?file={tmp_path}/never")):
        server = start(serve, "-p", web.pid)
        wait_for(lambda: metric(server, "vmtop_stuck_workers") == 1)
        run("kill", "-KILL", *web.workers())
        wait_for(lambda: metric(server, "vmtop_stuck_workers") == 0)
    assert metric(server, r'vmtop_stall_seconds_count\{command="nginx"') == 1


def test_brief_blocking_calls_are_stalls_without_wall(serve, web):
    server = start(serve, "-p", web.pid)
    for _ in range(3):
        get(web.port, "/block?seconds=0.37")
    wait_for(lambda: stalls_over(server, "0.25") == 3, "three stalls")
    assert metric(server, "vmtop_stall_seconds_count") == 3


def test_idle_workers_and_healthy_loops_are_not_stuck(serve, web, spawn):
    loops = [spawn(*lua_command(SERVERS / "own_loop.lua", work_ms, sleep_ms))
             for work_ms, sleep_ms in [(10, 0), (2, 14), (1, 60000)]]
    server = start(serve, "-p", ",".join(str(each.pid) for each in [web, *loops]))
    with contextlib.closing(ask(web.port, "/share?seconds=2.5")):
        assert_never_stuck(server, 2.5)
    assert metric(server, r'vmtop_processes\{command="luajit"') == 3
    assert 'vmtop_stuck_workers{command="luajit"} 0' in text_of(server)
    assert stalls_over(server, "1") == 0


def test_an_editor_is_stuck_in_a_blocking_call_but_not_in_a_nested_event_loop(serve, spawn,
                                                                              tmp_path):
    orders = tmp_path / "orders"
    editor = spawn(program("nvim"), "--headless", "--clean", "-n", "-c",
                   f"lua loadfile('{SERVERS}/obeying.lua')('{orders}')", stdin=subprocess.DEVNULL)
    server = start(serve, "-p", editor.pid)
    assert_never_stuck(server, 2.5)
    orders.write_text("vim.wait(3000, function() end, 3000)")
    assert_never_stuck(server, 2.9)
    orders.write_text("require('ffi').C.usleep(1e8)")
    wait_for(lambda: metric(server, "vmtop_stuck_workers") == 1)


def test_requests_in_flight_and_their_time(serve, web, tmp_path):
    usual, latency = start(serve, "-p", web.pid), start(serve, "-p", web.pid, "-e", "latency")
    with contextlib.ExitStack() as stack:
        for _ in range(30):
            stack.enter_context(contextlib.closing(ask(web.port, "/wait")))
        wait_for(lambda: metric(usual, r'vmtop_requests_in_flight\{command="nginx"') == 30)
        wait_for(lambda: metric(latency, 'vmtop_request_seconds_total.*"waiting"') > 5)
        (tmp_path / "scraped").write_bytes(get(latency.port, "/debug/pprof/profile?seconds=0.3")[1])
    scraped = report("-i", tmp_path / "scraped")
    assert scraped["event"] == "latency" and scraped["waiting"] == scraped["samples"] > 0
    assert not re.search("cpu_seconds|waiting_seconds|stall|stuck", text_of(latency))
    run(program("promtool"), "check", "metrics", input=text_of(latency))


def test_flushes_and_aborts_outlive_their_process(serve, spawn, backend):
    vm = spawn(*lua_command(SERVERS / "flushing.lua"), stdin=subprocess.PIPE)
    assert vm.stdout.readline() == "ready\n"
    other = spawn(*lua_command(SERVERS / "own_loop.lua", 1, 60000))
    server = start(serve, "-p", f"{vm.pid},{other.pid}", "--backend", backend)

    def tell(line):
        print(line, file=vm.stdin, flush=True)
        return vm.stdout.readline()

    wait_for(lambda: tell("work") and metric(server, "vmtop_samples_total") > 10)
    for flushes in (1, 2):
        tell("flush")
        wait_for(lambda: tell("work") and metric(server, "vmtop_trace_flushes_total") == flushes)
    aborts = int(tell("work"))
    vm.kill()
    wait_for(lambda: metric(server, "vmtop_processes") == 1)
    assert metric(server, "vmtop_trace_flushes_total") == 2
    assert "vmtop_requests_in_flight" not in text_of(server)
    assert metric(server, "vmtop_trace_unwatched_processes") == (backend == "poll")
    if backend == "poll":
        assert "vmtop_trace_aborts_total" not in text_of(server)
    else:
        assert metric(server, "vmtop_trace_aborts_total") == aborts > 0


def test_the_rules_fire_and_clear_as_the_manual_says():
    run(program("promtool"), "check", "rules", RULES)
    run(program("promtool"), "test", "rules", WORKLOADS / "servers/alerts_test.yml")
    alerts = re.findall(r"alert: (\w+)", RULES.read_text())
    for page in (ROOT / "Documentation/fleets.md", WORKLOADS / "servers/alerts_test.yml"):
        assert set(re.findall(r"Vmtop\w+", page.read_text())) == set(alerts)


def test_serve_has_every_series_that_the_rules_read(serve, web):
    server = start(serve, "-p", web.pid)
    wanted = set(re.findall(r'(vmtop_\w+)(?:\{(le=".*?"))?', RULES.read_text()))
    assert len(wanted) > 5
    for name, bucket in wanted:
        wait_for(lambda: re.search(rf"^{name}\{{.*{bucket}", text_of(server), re.M), name)
