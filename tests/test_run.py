# SPDX-License-Identifier: GPL-2.0-only
"""The sample program of `make run` shows every VM state and nested zones."""
from harness import lua_command, report


def test_the_game_server_visits_every_state():
    profile = report("-F", 997, "--", *lua_command("game/main.lua", 2))
    for state in "NICGJ":
        assert profile["states"][state] >= 0.01 * profile["samples"], profile["states"]
    assert {"collisions", "pathfinding", "chat filter", "events", "reload", "collect"} \
        <= set(profile["zones"])
