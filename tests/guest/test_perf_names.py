# SPDX-License-Identifier: GPL-2.0-only
"""The names that vmtop probe teaches the vmtop:sample event, and perf top."""
import re
from collections import defaultdict

import harness
from guest import perf
from guest.machine import ANY_KERNEL

SCRIPT = harness.ROOT / "tests/guest/taught.lua"
ROUNDS = 15
WHOLE_TRACE = "[+inlined]"
PERF_TOP = "perf top -e vmtop:sample -F 997 --sort state,zone,name -w 8,7,11,36"


def names_by_zone(found):
    """The names of the leaves that are not the script's own, nor builtins."""
    names = defaultdict(set)
    for sample in found:
        if re.match(r"(m|twins|anonymous|edited|moved)\.lua:[^0]|stripped:", sample.func):
            names[sample.zone].add(sample.name)
    names.pop("(none)", None)
    return {zone: " ".join(sorted(leaves)) for zone, leaves in names.items()}


@ANY_KERNEL
def test_names_go_to_their_own_functions_alone(guest, tmp_path):
    guest.shell("mkdir a b; mkfifo first later")
    first, later = (guest.spawn_until_ready(*harness.lua_command(SCRIPT, fifo, ROUNDS))
                    for fifo in ("first", "later"))
    assert re.search(r"Taught the names of \d+ Lua", guest.vmtop("probe", "-p", first).stdout)
    assert "Function names: " in guest.vmtop("probe", "--list").stdout
    data = perf.record(guest, tmp_path, "-F", 1999, "-p", f"{first},{later}", "--",
                       "sh", "-c", "for fifo in first later; do echo > $fifo; cat $fifo; done")
    found = perf.samples(data)

    everywhere = {"a": "m.lua:from_a", "b": "m.lua:from_b", "anonymous": "anonymous.lua:1",
                  "old": "edited.lua:old", "new": "edited.lua:1", "moved": "moved.lua:2"}
    assert names_by_zone(perf.of_process(found, first)) == {
        **everywhere, "left": "twins.lua:left", "right": "twins.lua:right",
        "stripped_left": "stripped:left", "stripped_right": "stripped:right"}
    # Only their addresses tell twins apart, and those are not known in another process.
    assert names_by_zone(perf.of_process(found, later)) == {
        **everywhere, "left": "twins.lua:1", "right": "twins.lua:1",
        "stripped_left": "stripped:0", "stripped_right": "stripped:0"}

    compiled = [sample for sample in found if sample.zone == "compiled" and sample.state == "N"]
    assert perf.shares(compiled, "names", least=5).most_common(1)[0][0][-3:] == (
        "taught.lua:0", "taught.lua:run", "taught.lua:compiled" + WHOLE_TRACE)
    assert ("G", "taught.lua:allocates" + WHOLE_TRACE) in {(s.state, s.name) for s in found}
    for sample in found:
        assert len(sample.names) == len(sample.stack)
        assert WHOLE_TRACE not in "".join(sample.stack + sample.names[:-1])
        if sample.state == "N" and ".lua:" in sample.func:
            assert sample.name.endswith(WHOLE_TRACE)
        if re.match(r"(m|twins)\.lua:", sample.func):
            assert not sample.name.endswith(WHOLE_TRACE)

    # perf gives each value one row, whatever the other fields hold.
    for field in ("zone", "func", "name", "stack"):
        rows = harness.run("perf", "report", "-i", data, "--stdio", "-q", "--sort", field).stdout
        assert len(rows.split()[1::2]) == len({getattr(sample, field) for sample in found}), rows


@ANY_KERNEL
def test_perf_top_as_probe_advises(guest):
    pid = guest.pause(guest.workload("zones.lua", 1000))
    command = f"{PERF_TOP} -p {pid}"
    assert f"    {command}\n" in guest.vmtop("probe", "-p", pid).stdout
    guest.install_tool("perf")
    # perf top takes the end of its input for a key.
    guest.spawn("sh", "-c", f"sleep 1000 | LINES=24 COLUMNS=80 {command} --stdio -d 1",
                output="top")
    guest.run("kill", "-CONT", pid)
    guest.wait_until("grep -q 'N  *pathfinding .*]' top")
    rows = re.findall(r"^ +[\d.]+% .*", guest.read("top").decode(), re.M)
    assert ["N", "pathfinding", "zones.lua:burn" + WHOLE_TRACE] in [row.split()[1:] for row in rows]
    # On a terminal, perf counts the codes of its colours against the 80 columns.
    assert max(len(row.rstrip()) for row in rows) <= 70
