# SPDX-License-Identifier: GPL-2.0-only
"""vmtop perf record with a module that was told nothing. test_accuracy.py checks its shares."""
import harness
from guest.machine import ANY_KERNEL, WITHOUT_BPF, fixed_work
from guest.perf_record import perf_record

# Nothing pauses a command without BPF, so this lets vmtop find each VM before its work.
PAUSE = ("-e", "os.execute('sleep 0.4')")


@ANY_KERNEL
def test_each_new_build_is_taught_and_captured_with_no_bpf(guest, tmp_path):
    script = " && ".join(
        guest.quote(harness.program(build), *PAUSE, *fixed_work(*work)[1:])
        for build, work in (("luajit", ("inlined.lua", 3)), ("luajit2", ("callers.lua", 30))))
    perf = perf_record(guest, tmp_path, "sh", "-c", script, prefix=WITHOUT_BPF)
    frames = perf("script", "-F", "ip,sym")
    assert "heavy at inlined.lua:15" in frames and "callers.lua:checksum" in frames
    fields = perf("script", "-G", "-F", "trace")
    assert "func=inlined.lua:" in fields and "func=callers.lua:7" in fields
