# SPDX-License-Identifier: GPL-2.0-only
"""Runs the unit tests, and each fuzzer for a short while from a fixed seed."""
import re

import pytest

from harness import OUT, ROOT, run

pytestmark = pytest.mark.once

FUZZ_RUNS = 20000
FUZZ_SECONDS = 2


def names(pattern):
    return sorted(path.stem for path in (ROOT / "tests").glob(pattern))


@pytest.mark.parametrize("name", names("unit/test_*.c"))
def test_unit(name):
    result = run(OUT / "sanitized/tests/unit" / name, cwd=ROOT, status=None)
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.search(r"100%: Checks: [1-9]", result.stdout)


@pytest.mark.parametrize("name", names("fuzz/fuzz_*.c"))
def test_fuzz(name, tmp_path):
    result = run(ROOT / "scripts/fuzz", OUT / "sanitized/tests/fuzz" / name, tmp_path, "-seed=1",
                 f"-runs={FUZZ_RUNS}", f"-max_total_time={FUZZ_SECONDS}", cwd=ROOT)
    assert re.search(r"Done [1-9]\d* runs", result.stderr)
