# SPDX-License-Identifier: GPL-2.0-only
"""Tells when a hypervisor has disturbed a measurement, by signs that owe nothing to vmtop.

It does so in two ways. It steals time, which the kernel reports. Or it freezes a CPU for tens of
milliseconds, which the kernel charges to whichever task was there. Either way timer interrupts come
late and the ticks in between are dropped, so the samples fall short of a workload's own clock.
"""
import os
import threading
import time
from pathlib import Path

# Below this part of the machine's time, steal changes the number of samples by under 1%.
STOLEN_MAX = 0.03
# A real-time thread that sleeps for NAP and wakes after FROZEN was on a CPU that did not run.
NAP, FROZEN = 0.01, 0.025
# The seconds that this process may still spend on repeats, so that a noisy host cannot stall it.
patience = 75


def watch_steal():
    """A function that gives the part of all CPUs' time that has been stolen since now."""
    def read():
        ticks = [int(word) for word in Path("/proc/stat").read_text().split()[1:9]]
        return ticks[-1], sum(ticks)

    def stolen_part():
        stolen, passed = (now - then for now, then in zip(read(), before))
        return stolen / max(passed, 1)

    before = read()
    return stolen_part


def watch_cpu(cpu, done, froze):
    os.sched_setaffinity(0, {cpu})
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    while not done.is_set():
        before = time.monotonic()
        time.sleep(NAP)
        if time.monotonic() - before > FROZEN:
            froze.set()


def undisturbed(run):
    """The result of run(), which is repeated if it was disturbed. The result has no say in that."""
    global patience
    while True:
        stolen, began = watch_steal(), time.monotonic()
        done, froze = threading.Event(), threading.Event()
        watchers = [threading.Thread(target=watch_cpu, args=(cpu, done, froze))
                    for cpu in os.sched_getaffinity(0)]
        for watcher in watchers:
            watcher.start()
        try:
            result = run()
        finally:
            done.set()
            for watcher in watchers:
                watcher.join()
        if patience <= 0 or (stolen() < STOLEN_MAX and not froze.is_set()):
            return result
        patience -= time.monotonic() - began
