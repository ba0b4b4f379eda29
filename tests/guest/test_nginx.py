# SPDX-License-Identifier: GPL-2.0-only
"""nginx across a reload, with stock perf and vmtop watching at once."""
import harness
from guest import perf
from guest.machine import ANY_KERNEL, SLOWNESS

CONFIGURATION = """
    load_module {modules}/ndk_http_module.so;
    load_module {modules}/ngx_http_lua_module.so;
    daemon off; user root; worker_processes 1; pid /scratch/nginx.pid; error_log /scratch/error.log;
    events {{}}
    http {{ access_log off; {temporary} {http} }}"""

SERVER = """
    server {{ listen 127.0.0.1:8080;
              location / {{ content_by_lua_file /scratch/{name}.lua; }} }}"""

HANDLER = """
    local zone = require("jit.zone")
    zone("{name}")
    local x = 0
    for i = 1, {rounds} do x = (x + i * 0.5) % 1000003 end
    zone()
    ngx.say(ngx.worker.pid(), " {name}")"""


def configure(guest, http):
    temporary = "".join(f"{kind}_temp_path /scratch/{kind};"
                        for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    guest.write("/scratch/nginx.conf", CONFIGURATION.format(
        modules=harness.fetch("nginx") / "usr/lib/nginx/modules", temporary=temporary, http=http))


def start_nginx(guest, http):
    """The master's process id. `http` is lines for that block of the configuration."""
    configure(guest, http)
    return guest.spawn(harness.program("nginx"), "-p", "/scratch", "-c", "nginx.conf",
                       "-e", "/scratch/error.log")


def busy_server(guest, name):
    guest.write(f"/scratch/{name}.lua", HANDLER.format(name=name, rounds=100_000 * SLOWNESS))
    return SERVER.format(name=name)


def await_worker(guest, name):
    guest.wait_until(f"wget -qO answer http://127.0.0.1:8080/ && grep -q {name} answer")
    return int(guest.read("answer").split()[0])


def make_requests(guest):
    guest.run("wget", "-qO", "/dev/null", *["http://127.0.0.1:8080/"] * 60)


@ANY_KERNEL
def test_new_workers_need_no_second_probe(guest, tmp_path):
    master = start_nginx(guest, busy_server(guest, "before"))
    workers = {"before": await_worker(guest, "before")}
    guest.vmtop("probe", "-p", master)
    watchers = [guest.spawn(*perf.record_command(guest, "-a")),
                guest.spawn(harness.VMTOP, "record", "--backend", "kmod", "-F", 499, "--uri",
                            "-p", master)]
    guest.wait_until("[ -s perf.data ] && [ -s vmtop.pb.gz ]")
    make_requests(guest)

    configure(guest, busy_server(guest, "after"))
    guest.run("kill", "-HUP", master)
    workers["after"] = await_worker(guest, "after")
    make_requests(guest)
    for watcher in watchers:
        guest.interrupt(watcher)

    found = perf.samples(perf.fetch(guest, tmp_path))
    report = guest.report("-i", "vmtop.pb.gz", "--view", "routes")
    assert {process["pid"] for process in report["processes"]} >= set(workers.values())
    assert report["states"]["host"] > 0
    routes = {row["name"]: row["value"] for row in report["routes"]}
    assert set(routes) == {"/", "(none)"}
    assert routes["/"] >= report["zones"]["before"] + report["zones"]["after"]
    for name, worker in workers.items():
        samples = perf.of_process(found, worker)
        assert perf.shares(samples, "func")[f"{name}.lua:0"] > 25
        assert perf.shares(samples, "zone")[name] > 25
        assert {sample.stack for sample in samples if sample.state == "host"} == {("[host]",)}
        assert report["zones"][name] > 20


@ANY_KERNEL
def test_a_generator_stands_on_its_resumers(guest):
    guest.write("/scratch/resumers.lua", (harness.WORKLOADS / "servers/resumers.lua").read_text())
    master = start_nginx(guest, """
        lua_package_path "/scratch/?.lua;;";
        server { listen 127.0.0.1:8080;
                 location /ready { return 200; }
                 location / { content_by_lua_block { require("resumers").stuck() } } }""")
    guest.wait_until("wget -qO /dev/null http://127.0.0.1:8080/ready")
    guest.spawn("wget", "-qO", "/dev/null", "http://127.0.0.1:8080/stuck")
    report = guest.report("--backend", "kmod", "-F", 499, "--duration", 0.3, "--focus", "burn",
                          "-p", master)
    totals = {row["name"]: row["total"] for row in report["functions"]}
    assert totals["stuck"] == totals["outer"] == totals["middle"] == totals["burn"] > 0
