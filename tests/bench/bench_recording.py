# SPDX-License-Identifier: GPL-2.0-only
"""Time and memory to report on a large recording, beside Go's pprof on the same file."""
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from harness import OUT, ROOT, VMTOP, compile_c, program, report, run
from measure import QUICK, paired, table, usage

SAMPLES = 20_000 if QUICK else 1_000_000
PARTS = ("profile/profile", "profile/sample", "profile/text", "profile/label", "profile/compact",
         "format/input", "format/wire", "format/pprof.pb-c", "format/pprof_write",
         "format/recording_write")


def build_maker(folder):
    objects = [next((OUT / "release").rglob(f"{part}.o")) for part in PARTS]
    flags = run("pkg-config", "--cflags", "--libs", "glib-2.0", "jansson", "zlib", "libprotobuf-c")
    return compile_c(ROOT / "tests/bench/make_recording.c", folder / "make_recording",
                     f"-I{ROOT}/include", f"-I{ROOT}/user", *objects, *flags.stdout.split(), "-lm")


def make_recording(maker, samples):
    path = maker.with_name(f"{samples}.pb.gz")
    with path.open("wb") as out:
        run(maker, samples, stdout=out, timeout=None)
    assert report("-i", path)["samples"] == samples
    return path


def main():
    with tempfile.TemporaryDirectory() as folder:
        maker = build_maker(Path(folder))
        small, large = make_recording(maker, SAMPLES), make_recording(maker, 10 * SAMPLES)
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
