# SPDX-License-Identifier: GPL-2.0-only
"""A real terminal for the screen's tests: one tmux pane, on a private socket."""
import contextlib
import os
import re
import shlex
import signal
import tempfile
from pathlib import Path

import pytest

from harness import VMTOP, run, wait_for

PATIENCE = 30

# The shell outlives vmtop, and notes its pid and what became of the terminal's modes.
SCRIPT = """
set -m
trap : INT QUIT
ulimit -c 0
stty -g > modes.before
sh -c 'echo $$ > pid; exec "$@"' sh env {command}
status=$?
while [ $status = 148 ]; do
    stty -g > modes.after
    echo "stopped; Enter goes on"; read -r _
    fg; status=$?
done
stty -g > modes.after
echo "exit status $status"
read -r _
"""


class Terminal:
    def __init__(self, folder, socket):
        self.folder, self.socket = folder, socket

    def tmux(self, *words, **options):
        return run("tmux", "-u", "-S", self.socket, "-f", "/dev/null", *words,
                   env={"LC_ALL": "C.UTF-8", "SHELL": "/bin/sh"}, **options).stdout

    def start(self, *arguments, size=(80, 24), env=None, prefix=()):
        """Runs vmtop in the test's own folder."""
        env = {"TERM": "tmux-256color", "LC_ALL": "C.UTF-8", "NO_COLOR": "", **(env or {})}
        words = [f"{name}={value}" for name, value in env.items()] + [*prefix, VMTOP, *arguments]
        (self.folder / "script").write_text(SCRIPT.format(command=shlex.join(map(str, words))))
        self.tmux("start-server", ";", "set", "-g", "status", "off", ";", "new-session", "-d",
                  "-c", self.folder, "-x", size[0], "-y", size[1], "dash", "script")
        return self

    @property
    def pid(self):
        path = self.folder / "pid"
        return int(wait_for(lambda: path.exists() and path.read_text(), "vmtop to start"))

    def text(self, colour=False):
        return self.tmux("capture-pane", "-p", *["-e"] * colour)

    def until(self, condition, what, patience=PATIENCE):
        """Waits for `condition(text)` to be true, and returns its result."""
        try:
            return wait_for(lambda: condition(self.text()), what, patience)
        except AssertionError:
            pytest.fail(f"the screen never showed {what}:\n{self.text()}")

    def expect(self, *patterns, without=()):
        """Waits for a screen with all the patterns and none of the others, and returns it."""
        def shown(text):
            return (all(re.search(pattern, text, re.M) for pattern in patterns)
                    and not any(re.search(pattern, text, re.M) for pattern in without) and text)
        return self.until(shown, f"{patterns} without {without}")

    def press(self, *keys):
        for key in keys:
            # As a lone byte, Esc would join the next key if that came too soon.
            self.tmux("send-keys", "--", "BSpace" if key == "Back" else key)
        return self

    def mouse(self, pattern, button=0):
        """Clicks where the pattern first shows. Buttons 64 and 65 are the wheel."""
        text = self.expect(pattern)
        before = text[:re.search(pattern, text, re.M).start()].split("\n")
        x, y = len(before[-1]) + 1, len(before)
        if self.tmux("display", "-p", "#{mouse_sgr_flag}").strip() == "1":
            events = [f"\033[<{button};{x};{y}{end}".encode() for end in "Mm"]
        else:
            events = [b"\033[M" + bytes([32 + code, 32 + x, 32 + y]) for code in (button, 3)]
        self.tmux("send-keys", "-H", *b"".join(events[:1 + (button < 64)]).hex(" ").split())
        return self

    def expect_cursor_on(self, pattern):
        """The selected row, or box, is the one with the selection's background."""
        def selected(_):
            parts = re.findall(r"\033\[48;5;24m(.*?)(?:\033\[4[89]|$)", self.text(True), re.M)
            return any(re.search(pattern, re.sub(r"\033\[[\d;]*m", "", part)) for part in parts)
        self.until(selected, f"the cursor on {pattern}")
        return self

    def text_after(self, *keys):
        """The page that the keys lead to. A prompt that comes and goes shows that all were read."""
        self.tmux("send-keys", "--", *keys, "d")
        self.expect("Folder with the sources")
        return self.press("Enter").expect("q Quit")

    def expect_no_flag_on_any_page(self):
        """Opens the first function, each tab, the help, and each view of the menu."""
        pages = [self.text_after("Enter"), *(self.text_after(key) for key in "012345678?9")]
        views = re.findall(r"^ ([a-z][\w-]+)  ", pages[-1].split("Shows")[-1], re.M)
        assert {"summary", "stalls", "zones"} <= set(views)
        pages += [self.text_after("9", "Home", *["Down"] * place, "Enter")
                  for place in range(len(views))]
        assert re.findall(r".*[ (](?:--[a-z]|-[a-zA-Z]\b).*", "".join(pages)) == []

    def resize(self, width, height):
        self.tmux("resize-window", "-x", width, "-y", height)
        return self

    def expect_restored(self, ending):
        """Waits for the shell's words, then checks that the terminal is as it was."""
        text = self.expect(ending)
        flags = "#{alternate_on}#{mouse_any_flag}#{keypad_cursor_flag}#{cursor_flag}"
        assert self.tmux("display", "-p", flags).strip() == "0001"
        assert (self.folder / "modes.after").read_text() == \
            (self.folder / "modes.before").read_text()
        return text

    def quit(self, status=0):
        return self.press("q").expect_restored(f"exit status {status}$")

    def hang_up(self):
        self.tmux("kill-server", status=None)

    def expect_ended(self, pid=None):
        wait_for(lambda: not alive(pid or self.pid), "a process to end", PATIENCE)

    def close(self):
        """Ends vmtop in good order, so that a sanitizer can still report leaks."""
        if (self.folder / "pid").exists() and alive(self.pid):
            with contextlib.suppress(ProcessLookupError):
                # The leak check stops the process as it ends, and hangs if that is undone.
                is_stopped = state(self.pid) == "T"
                os.kill(self.pid, signal.SIGTERM)
                if is_stopped:
                    os.kill(self.pid, signal.SIGCONT)
            self.expect_ended()


def state(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return "Z"


def alive(pid):
    return state(pid) != "Z"


@pytest.fixture
def terminal(tmp_path, sanitizer_reports):
    # A socket's path must be short.
    with tempfile.TemporaryDirectory(prefix="vmtop-tmux-") as folder:
        opened = Terminal(tmp_path, Path(folder) / "socket")
        try:
            yield opened
            opened.close()
        finally:
            opened.hang_up()
