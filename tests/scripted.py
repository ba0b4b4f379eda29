# SPDX-License-Identifier: GPL-2.0-only
"""Profiles whose every sample is chosen by the test, in the text that perf script prints."""


def write_profile(path, *runs):
    """Each run is (count, state, zone, stack). Samples follow each other a millisecond apart."""
    samples = [run[1:] for run in runs for _ in range(run[0])]
    path.write_text("".join(
        f"luajit 42 [000] {100 + ms / 1000:.6f}: 1000000 vmtop:sample: "
        f"state={state} traceno=0 zone={zone} func={stack.split(';')[-1]} stack={stack}\n"
        for ms, (state, zone, stack) in enumerate(samples)))
    return path


def write_shop(path, encoding=500):
    return write_profile(
        path,
        (encoding, "I", "reply", "app.lua:serve;mods/json/init.lua:encode"),
        (250, "N", "query", "app.lua:serve;mods/db/init.lua:find"),
        (200, "G", "reply", "app.lua:serve;mods/json/init.lua:encode;string.rep"),
        (50, "host", "(none)", "[host]"))
