# SPDX-License-Identifier: GPL-2.0-only
"""Time and memory to report on a large recording, beside Go's pprof on the same file."""
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from harness import OUT, VMTOP, program, report, run
from measure import QUICK, paired, table, usage

SAMPLES = 20_000 if QUICK else 1_000_000
MAKER = OUT / "bench/make_recording"


def make_recording(folder, samples):
    path = Path(folder, f"{samples}.pb.gz")
    with path.open("wb") as out:
        run(MAKER, samples, stdout=out, timeout=None)
    assert report("-i", path)["samples"] == samples
    return path


def main():
    with tempfile.TemporaryDirectory() as folder:
        small, large = make_recording(folder, SAMPLES), make_recording(folder, 10 * SAMPLES)
        figures = paired({
            ("vmtop report", small): partial(usage, VMTOP, "report", "-i", small),
            ("pprof -top", small): partial(usage, program("pprof"), "-top", small,
                                           stderr=subprocess.DEVNULL),
            ("vmtop report", large): partial(usage, VMTOP, "report", "-i", large),
        }, rounds=3)
        table("Reporting on a recording", ("Command", "Samples", "File, MB", "Seconds", "Peak MB"),
              [(name, f"{int(path.name.split('.')[0]):,}", f"{path.stat().st_size / 1e6:.1f}",
                used.wall, f"{used.peak_mb:.0f}") for (name, path), used in figures.items()])


if __name__ == "__main__":
    main()
