# SPDX-License-Identifier: GPL-2.0-only
"""Targets in other pid, mount and user namespaces, and vmtop inside them."""
import re
import shutil

import pytest

from harness import UNPRIVILEGED, VMTOP, children, fetch, program, report, run, vmtop, wait_for
from servers import json_of, places

APPLICATION = """local function serve()
  local x = 0
  while x >= 0 do x = (x + 1.5) % 1000003 end -- only in the container
end
io.stdout:write("ready\\n") io.stdout:flush()
serve()
"""

NAMESPACES = ("unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc",
              "--kill-child")


@pytest.fixture
def container(spawn, public_path):
    """An ordinary user's container, with its own root. Gives the pids of unshare and luajit."""
    libraries = re.findall(r"(/\S+) \(", run("ldd", fetch("luajit") / "usr/bin/luajit").stdout)
    for library in libraries:
        (public_path / library[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, public_path / library[1:])
    for folder in ("app", "old"):
        (public_path / folder).mkdir()
    shutil.copy(fetch("luajit") / "usr/bin/luajit", public_path / "app/luajit")
    (public_path / "app/main.lua").write_text(APPLICATION)
    outside = spawn(*UNPRIVILEGED, *NAMESPACES, "sh", "-ec", """
        mount --bind "$0" "$0"; /sbin/pivot_root "$0" "$0/old"
        cd /app; exec ./luajit main.lua""", public_path)
    assert outside.stdout.readline() == "ready\n"
    return outside.pid, children(outside.pid)[0]


def test_from_the_host(container, backend):
    outside, pid = container
    result = report("--backend", backend, "-F", 997, "--duration", 0.4, "-p", outside)
    assert result["functions"][0]["name"] == "serve"
    assert [process["pid"] for process in result["processes"]] == [pid]
    assert result["processes"][0]["container"]


def test_binaries_and_sources_are_read_through_its_root(container):
    _, pid = container
    annotated = vmtop("report", "--mode", "a", "-F", 997, "--duration", 0.4, "-p", pid).stdout
    assert re.search(r"100%.*only in the container", annotated)
    native = report("--native", "-F", 997, "--duration", 0.4, "-p", pid)
    assert ("lua_cpcall", "/app/luajit") in {(function["name"], function["file"])
                                             for function in native["functions"]}


def test_its_owner_needs_no_privilege(container):
    outside, pid = container
    [process] = json_of("dump", "-p", outside, prefix=UNPRIVILEGED)["processes"]
    assert process["pid"] == pid and places(process["stacks"][0])[-1] == ("main.lua", 6)
    assert json_of("list", "-p", outside)["processes"][0]["container"] == process["container"] != ""


def inside(folder, *command):
    """Words that run vmtop in new namespaces, beside a LuaJIT whose pid is 2."""
    (folder / "main.lua").write_text(APPLICATION)
    return (*command, "sh", "-c", '"$0" main.lua >&2 & exec "$@"', program("luajit"))


@pytest.mark.parametrize("namespaces, expected", [
    (NAMESPACES, "poll"),
    (("unshare", "--pid", "--fork", "--mount-proc", "--kill-child"), "bpf"),
    (("unshare", "--pid", "--fork", "--mount-proc", "--kill-child",
      "setpriv", "--bounding-set=-bpf,-perfmon,-sys_admin,-sys_ptrace"), "poll"),
], ids=["user namespace", "privileged", "without capabilities"])
def test_from_inside(namespaces, expected, tmp_path):
    result = wait_for(lambda: (result := report(
        "-F", 997, "--duration", 0.5, "-p", 2, prefix=inside(tmp_path, *namespaces), cwd=tmp_path))
        and result["samples"] > 20 and result)
    assert result["backend"].replace("kmod", "bpf") == expected
    assert result["functions"][0]["name"] == "serve" and result["processes"][0]["pid"] == 2


def test_doctor_inside_a_user_namespace():
    text = run(*NAMESPACES, VMTOP, "doctor").stdout
    assert "FAIL  bpf: " in text and "$ sudo vmtop doctor  # on the host" in text
