# SPDX-License-Identifier: GPL-2.0-only
"""Debian's programs that have hundreds of VMs."""
import math

import pytest

from harness import (WORKLOADS, fetch, free_port, listening, program, report, wait_for,
                     wait_until_busy)

HALVES = WORKLOADS / "vms/halves.lua"


def assert_halves(pid, host_share):
    """Lua and C have equal time, each in its zone and state, and the host has little."""
    result = report("--backend", "bpf", "-F", 2999, "--duration", 1, "-p", pid)
    zones, states, samples = result["zones"], result["states"], result["samples"]
    assert samples > 500
    assert zones["c"] == pytest.approx(zones["lua"], abs=0.03 * samples + 4.5 * math.sqrt(samples))
    assert states["C"] > 0.8 * zones["c"] and states["N"] > 0.8 * zones["lua"]
    assert zones["c"] + zones["lua"] > 0.95 * (samples - states["host"])
    assert states["host"] < host_share * samples
    assert result["incomplete"] < 0.01 * samples


@pytest.mark.once
@pytest.mark.alone
def test_sysbench_with_128_threads(spawn):
    bench = spawn(program("sysbench"), "--threads=128", "--time=0", "--rate=200", HALVES, "run")
    assert_halves(wait_until_busy(bench, 1).pid, host_share=0.1)


@pytest.mark.once
@pytest.mark.alone
def test_traffic_server_with_its_256_vms(spawn, tmp_path):
    root, port = fetch("trafficserver"), free_port()
    templates = root / "etc/trafficserver/body_factory"
    url = f"http://127.0.0.1:{port}/"
    (tmp_path / "runroot.yaml").write_text("".join(
        f"{name}: {tmp_path}\n" for name in (
            "prefix", "exec_prefix", "bindir", "sbindir", "sysconfdir", "datadir", "includedir",
            "libdir", "localstatedir", "runtimedir", "logdir", "cachedir")
    ) + f"libexecdir: {root}/usr/lib/trafficserver/modules\n")
    (tmp_path / "records.config").write_text(f"""
        CONFIG proxy.config.http.server_ports STRING {port}:ip-in=127.0.0.1
        CONFIG proxy.config.admin.user_id STRING #-1
        CONFIG proxy.config.dns.resolv_conf STRING NULL
        CONFIG proxy.config.dns.nameservers STRING 127.0.0.1:{port}
        CONFIG proxy.config.body_factory.template_sets_dir STRING {templates}
        CONFIG proxy.config.http.cache.http INT 0
        CONFIG proxy.config.log.logging_enabled INT 0
        CONFIG proxy.config.crash_log_helper STRING NULL
        CONFIG proxy.config.plugin.dynamic_reload_mode INT 0
        """)
    (tmp_path / "storage.config").touch()
    (tmp_path / "ip_allow.yaml").write_text(
        "ip_allow: [{apply: in, ip_addrs: 127.0.0.1, action: allow, methods: ALL}]")
    # The script answers each request, so none is passed on.
    (tmp_path / "remap.config").write_text(f"map {url} {url} @plugin=tslua.so @pparam={HALVES}\n")
    server = spawn(program("trafficserver"), f"--run-root={tmp_path}", cwd=tmp_path)
    wait_for(lambda: server.poll() is not None or listening(port), "Traffic Server")
    spawn(program("wrk"), "-t1", "-c2", "-d600s", url)
    assert_halves(wait_until_busy(server, 1.5).pid, host_share=0.2)
