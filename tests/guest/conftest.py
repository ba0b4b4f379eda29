# SPDX-License-Identifier: GPL-2.0-only
"""The `guest` fixture: each kernel in turn, with the module loaded and its table empty."""
import re

import pytest

import harness
from guest.machine import KERNELS, Guest


def pytest_collection_modifyitems(items):
    for item in items:
        if "guest" in item.fixturenames:
            item.add_marker(pytest.mark.once)


@pytest.fixture(scope="session")
def booted():
    """Guests outlive a test, as booting is most of the cost. An idle one uses no CPU."""
    guests = {}
    yield guests
    leaks = guests["debug"].leaks() if "debug" in guests else ""
    for guest in guests.values():
        guest.close()
    assert not leaks, leaks


@pytest.fixture(params=KERNELS)
def guest(request, booted):
    if request.param not in booted:
        booted[request.param] = Guest(request.param)
    guest = booted[request.param]
    try:
        guest.load_module()
        # Reading the kernel's symbols would be most of each perf record's cost.
        guest.shell("echo 2 > /proc/sys/kernel/kptr_restrict")
        yield guest
        guest.end_processes()
        # A reference that the test left behind makes this wait for ever.
        guest.wait_until("[ ! -d /sys/module/vmtop ] || rmmod vmtop")
        guest.shell("rm -rf /scratch/*")
        # Not all of the kernel's checkers panic.
        assert not re.search("BUG:|WARNING:", guest.console()), guest.console()
    except BaseException:
        booted.pop(request.param).close()
        raise


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    """compiled(guest, "name.c", *flags, luajit=) is the guest's path of a helper in this folder."""
    folder = tmp_path_factory.mktemp("helpers")

    def compile_once(guest, source, *flags, **options):
        output = folder / source.removesuffix(".c")
        if not output.exists():
            harness.compile_c(harness.ROOT / "tests/guest" / source, output,
                              f"-I{harness.ROOT}/include", *flags, **options)
        return guest.install_tool(output)
    return compile_once
