# SPDX-License-Identifier: GPL-2.0-only
"""The portable build for arm64, alone in an empty root of the guest."""
import json

import pytest

from guest.machine import ANY_KERNEL
from portable import PORTABLE, assert_licences_are_reviewed
from shapes import total

ALONE = ("unshare", "-m", "sh", "-ec", """
         for folder in proc sys dev; do mount -o rbind /$folder /empty/$folder; done
         exec chroot /empty /vmtop "$@" """, "sh")


@pytest.fixture
def target(guest):
    guest.copy({"/empty/vmtop": PORTABLE / "vmtop"})
    guest.shell("cd /empty; mkdir -p proc sys dev tmp")
    return guest.workload("zones.lua", 1000)


def test_licences():
    assert_licences_are_reviewed()


def test_records_with_bpf(guest, target):
    guest.run(*ALONE, "record", "--backend", "bpf", "--duration", 1, "-o", "/tmp/saved", "-p",
              target)
    profile = json.loads(guest.run(*ALONE, "report", "--format", "json", "-i", "/tmp/saved").stdout)
    assert total(profile, "burn") > 0.9 * profile["samples"] > 0


@ANY_KERNEL
def test_serves(guest, target):
    """The guest has no module tcp_diag, without which vmtop cannot tell who a client is."""
    server = guest.spawn(*ALONE, "serve", "--backend", "poll", "--open", "--listen", 9000, "-p",
                         target)
    guest.wait_until(f"! [ -d /proc/{server} ] || "
                     "wget -qO- http://127.0.0.1:9000/metrics | grep -q pathfinding")
    guest.interrupt(server)


@ANY_KERNEL
def test_screen(guest, target):
    """It draws on the kernel's first virtual console, whose characters /dev/vcsu1 gives."""
    def screen():
        return guest.read("/dev/vcsu1").decode("utf-32-le")

    # The kernel keeps the characters only from the first reading on.
    screen()
    guest.spawn("sh", "-c", 'TERM=tmux-256color LANG=C.UTF-8 exec "$@" <>/dev/tty1 >&0 2>&0', "sh",
                *ALONE, "--backend", "poll", "-p", target)
    guest.wait_until("grep -q 'pathfinding\\|vmtop: ' /dev/vcs1")
    assert "▾ ai" in screen()
