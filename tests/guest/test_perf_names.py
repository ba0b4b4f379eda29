# SPDX-License-Identifier: GPL-2.0-only
"""The names that vmtop probe teaches the vmtop:sample event, and perf top."""
import re
from collections import defaultdict

import harness
from guest import perf
from guest.machine import ANY_KERNEL, run_for

SCRIPT = harness.ROOT / "tests/guest/taught.lua"
FOREVER = 10**9
WHOLE_TRACE = "[+inlined]"


def names_by_zone(found):
    """The names of the leaves that are not the script's own, nor builtins."""
    names = defaultdict(set)
    for sample in found:
        if re.match(r"(m|twins|anonymous|edited)\.lua:[^0]|stripped:", sample.func):
            names[sample.zone].add(sample.name)
    names.pop("(none)", None)
    return {zone: " ".join(sorted(leaves)) for zone, leaves in names.items()}


@ANY_KERNEL
def test_names_go_to_their_own_functions_alone(guest, tmp_path):
    guest.shell("mkdir a b")
    first, later = (guest.pause(guest.spawn_until_ready(*harness.lua_command(SCRIPT, FOREVER)))
                    for _ in range(2))
    assert re.search(r"Taught the names of \d+ Lua", guest.vmtop("probe", "-p", first).stdout)
    assert "Function names: " in guest.vmtop("probe", "--list").stdout
    runs = [guest.quote(*run_for(0.4, later)), "touch edit", guest.quote(*run_for(0.5, first))]
    data = perf.record(guest, tmp_path, "-p", f"{first},{later}", "--", "sh", "-c", ";".join(runs))
    found = perf.samples(data)

    names = names_by_zone(perf.of_process(found, first))
    assert names.pop("edited", "edited.lua:old") == "edited.lua:old"
    everywhere = {"a/m": "m.lua:from_a", "b/m": "m.lua:from_b", "anonymous": "anonymous.lua:1"}
    assert names == {**everywhere, "left": "twins.lua:left", "right": "twins.lua:right",
                     "stripped_left": "stripped:left", "stripped_right": "stripped:right",
                     "reloaded": "edited.lua:1"}
    # Only their addresses tell twins apart, and those are not known in another process.
    assert names_by_zone(perf.of_process(found, later)) == {
        **everywhere, "left": "twins.lua:1", "right": "twins.lua:1", "edited": "edited.lua:old",
        "stripped_left": "stripped:0", "stripped_right": "stripped:0"}

    compiled = [sample for sample in found if sample.zone == "compiled" and sample.state == "N"]
    assert perf.shares(compiled, "names", least=5).most_common(1)[0][0][-3:] == (
        "taught.lua:0", "taught.lua:run", "taught.lua:compiled" + WHOLE_TRACE)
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
