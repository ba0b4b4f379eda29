# SPDX-License-Identifier: GPL-2.0-only
"""vmtop perf map: what the map says, how it keeps up, and which files it leaves alone."""
import collections
import os
import re
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from harness import (NOBODY, UNPRIVILEGED, VMTOP, children, compile_c, lua_command,
                     report, run, vmtop, wait_for)
from hypervisor import undisturbed

OBEY = "perf_map/obey.lua"
DIVSD = rb"\xf2.?\x0f\x5e."
ONCE = ("perf", "map", "--duration", 0)


def ranges(path):
    """[(start, end, name)] of a map, which must be whole, in order and without overlaps."""
    header, _, text = Path(path).read_text().partition("\n")
    assert header.startswith(f"0 1 [vmtop perf map: {len(text.encode())} bytes for ")
    found = [re.fullmatch(r"([0-9a-f]+) ([0-9a-f]+) (\S.*)", line) for line in text.splitlines()]
    found = [(int(line[1], 16), int(line[1], 16) + int(line[2], 16), line[3]) for line in found]
    assert all(before[1] <= after[0] for before, after in zip(found, found[1:]))
    return found


def names(path):
    return {name for _, _, name in ranges(path)} if Path(path).exists() else set()


def wait_for_name(path, name):
    try:
        wait_for(lambda: name in names(path), f"{name} in {path}")
    finally:
        print(path, "has", names(path))


@pytest.fixture
def map_of():
    """map_of(pid) is the path of that map, which is removed after the test."""
    paths = []

    def path(pid):
        paths.append(Path(f"/tmp/perf-{pid}.map"))
        return paths[-1]
    yield path
    for each in paths:
        each.unlink(missing_ok=True)


class Target:
    """A process that runs obey.lua. Calling it runs a line of Lua there."""

    def __init__(self, process, map_of):
        self.process, self.pid, self.map = process, process.pid, map_of(process.pid)
        self.map.unlink(missing_ok=True)

    def __call__(self, line):
        print(line, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        assert answer, f"the target has ended at: {line}"
        return answer.strip()


# This asks for map_of before spawn, so the maps are removed after their writers have ended.
@pytest.fixture
def start(map_of, spawn):
    def start(build="luajit", prefix=(), before=()):
        process = spawn(*prefix, *before, *lua_command(OBEY, build=build), stdin=subprocess.PIPE)
        assert process.stdout.readline() == "ready\n"
        target = Target(process, map_of)
        target("compile('app', 'first')")
        return target
    return start


@pytest.fixture
def keep(map_of, spawn):
    """keep(ARGUMENTS) is a running vmtop perf map, with its messages in stdout."""
    return lambda *arguments, prefix=(): spawn(*prefix, VMTOP, "perf", "map", *arguments,
                                               stderr=subprocess.STDOUT)


def stop(keeper, status=0):
    keeper.send_signal(signal.SIGINT)
    said = keeper.stdout.read()
    assert keeper.wait() == status, said
    return said


@pytest.mark.parametrize("build", ["luajit", "luajit2", "conda-luajit", "tarantool"])
def test_every_byte_of_every_trace_is_named(start, build):
    target = start(build)
    target("compile('lib/app', 'second')")
    assert f"wrote {target.map}" in vmtop(*ONCE, "-p", target.pid).stderr
    assert names(target.map) >= {"app.lua:first", "lib/app.lua:second", "[trace exit]"}
    assert not [name for name in names(target.map) if re.search("inlined|approx|incomp", name)]
    numbers = list(map(int, target("return traces()").split()))
    assert len(numbers) >= 4
    assert {address for first, end, name in ranges(target.map) if name != "[trace exit]"
            for address in range(first, end)} == \
        {first + offset for first, size in zip(numbers[::2], numbers[1::2])
         for offset in range(size)}
    # A group of stubs starts with a push of 0 and ends with a jump.
    [(first, end)] = [(first, end) for first, end, name in ranges(target.map) if "exit" in name]
    with open(f"/proc/{target.pid}/mem", "rb", buffering=0) as memory:
        stubs = os.pread(memory.fileno(), end - first, first)
    assert stubs[:2] == b"\x6a\0" and stubs[-5] == 0xe9


def test_ranges_allow_for_skid_unless_precise(start):
    target = start()

    def divisions(*options):
        vmtop(*ONCE, *options, "-p", target.pid)
        return [(first, end) for first, end, name in ranges(target.map) if name == "app.lua:first"]
    precise = divisions("--precise")
    with open(f"/proc/{target.pid}/mem", "rb", buffering=0) as memory:
        first, end = precise[-1]
        assert re.fullmatch(DIVSD, os.pread(memory.fileno(), end - first, first), re.S)
    assert divisions() == [(first + 1, end + 1) for first, end in precise]


def perf_shares(path):
    """The percentage of each symbol among the samples in compiled code, by stock perf report."""
    text = run("perf", "report", "--stdio", "-q", "-F", "sample,dso,sym", "-i", path).stdout
    counts = collections.Counter()
    for count, symbol in re.findall(r"^ *(\d+) +\[JIT\].*?\[\.\] (.*?) *$", text, re.M):
        counts[symbol] += int(count)
    assert counts.total() > 3000
    return {symbol: 100 * count / counts.total() for symbol, count in counts.items()}


def test_plain_perf_names_inlined_functions_as_vmtop_does(map_of, tmp_path):
    """With 10,000 samples on each side, 5 points are seven standard deviations."""
    command = lua_command("compiled/chain.lua", 2, "calls")
    result = vmtop("perf", "map", "--", "perf", "record", "-e", "cpu-clock", "-F", 4999, "-BN",
                   "--no-bpf-event", "-o", tmp_path / "perf.data", *command)
    map_of(re.search(r"keeping /tmp/perf-(\d+).map current for luajit", result.stderr)[1])
    shares = perf_shares(tmp_path / "perf.data")
    own = undisturbed(lambda: report("-F", 4999, "--state", "N", "--", *command))
    for name, truth in {"one": 12.5, "two": 25, "five": 62.5}.items():
        [count] = [row["self"] for row in own["functions"] if row["name"] == name]
        assert shares[f"chain.lua:{name}"] == pytest.approx(100 * count / own["samples"], abs=5)
        assert shares[f"chain.lua:{name}"] == pytest.approx(truth, abs=5)


def test_new_traces_are_added_and_flushed_ones_stay(start, keep):
    target = start()
    keeper = keep("-p", target.pid)
    wait_for_name(target.map, "app.lua:first")
    target("compile('more', 'second')")
    wait_for_name(target.map, "more.lua:second")
    target("flush() compile('last', 'third')")
    stop(keeper)
    everything = " ".join(names(target.map))
    assert all(name in everything for name in ("app.lua:first", "more.lua:second", "lua:third"))


def test_a_reused_address_is_given_to_neither_owner(start, keep):
    target = start("luajit2")
    keeper = keep("-p", target.pid)
    wait_for_name(target.map, "app.lua:first")
    before = target("return traces()")
    target("flush() compile('new', 'other')")
    assert target("return traces()") == before
    wait_for_name(target.map, "[reused: app.lua:first or new.lua:other]")
    assert not names(target.map) & {"app.lua:first", "new.lua:other"}
    # A later run knows as much, from the file.
    assert "remove it to forget" in stop(keeper)
    vmtop(*ONCE, "-p", target.pid)
    assert not names(target.map) & {"app.lua:first", "new.lua:other"}
    target("flush() compile('end', 'third')")
    keeper = keep("-p", target.pid)
    wait_for(lambda: names(target.map) == {"[incomplete: address reused]", "[trace exit]"})
    target.map.unlink()
    wait_for_name(target.map, "end.lua:third")
    stop(keeper)


def test_a_label_that_grows_is_no_second_owner(start):
    target = start()
    target("compile('a/init', 'new')")
    vmtop(*ONCE, "-p", target.pid)
    assert "init.lua:new" in names(target.map)
    target("compile('b/init', 'new')")
    vmtop(*ONCE, "-p", target.pid)
    assert {name for name in names(target.map) if "new" in name} == \
        {"a/init.lua:new", "b/init.lua:new"}


def test_a_function_with_no_source_is_named_by_a_later_caller(start):
    target = start()
    target("loadstring([[local function hot(x) return x / 1.5 end "
           "local function warm() for _ = 1, 300 do hot(1.5) end end jit.off(warm) warm() "
           "local x = 1.5 for _ = 1, 300 do x = hot(x) + 1 end]], '@warm.lua')()")
    vmtop(*ONCE, "-p", target.pid)
    assert {name for name in names(target.map) if "warm" in name} == {"warm.lua:0", "warm.lua:hot"}


def test_a_name_cannot_add_lines(start):
    target = start()
    target(r"compile('x\n1000 10 \27[31mforged', 'odd')")
    vmtop(*ONCE, "-p", target.pid)
    [name] = [name for name in names(target.map) if name.endswith("forged.lua:odd")]
    assert name.startswith("x") and name.isprintable()


def test_a_command_is_followed_through_fork_and_exec(map_of, spawn):
    keeper = spawn(VMTOP, "perf", "map", "--", *lua_command(OBEY), stdin=subprocess.PIPE)
    assert keeper.stdout.readline() == "ready\n"
    ask = Target(keeper, map_of)
    parent = map_of(ask("compile('app', 'first') return C.getpid()"))
    wait_for_name(parent, "app.lua:first")
    # The child takes over the input, and the parent waits for it.
    child = map_of(ask("ffi = require('ffi') ffi.cdef('int wait(void *)') "
                       "if C.fork() > 0 then C.wait(nil) os.exit(7) end return C.getpid()"))
    ask("compile('fork', 'second')")
    wait_for_name(child, "fork.lua:second")
    program, script = lua_command(OBEY)
    assert ask(f"C.execl('{program}', 'luajit', '{script}', nil)") == "ready"
    ask("compile('exec', 'third')")
    wait_for_name(child, "exec.lua:third")
    keeper.stdin.close()
    assert keeper.wait() == 7
    assert "app.lua:first" in names(child) and "fork.lua:second" not in names(parent)


def test_a_vm_that_is_opened_later(map_of, spawn, keep, tmp_path):
    program = compile_c("perf_map/late_vm.c", tmp_path / "late_vm", luajit="luajit")
    host = Target(spawn(program, stdin=subprocess.PIPE), map_of)
    loop = "loadstring('local x = 0 for i = 1, 1e6 do x = x + i end', '@%s.lua')()"
    host(loop % "early")
    keeper = keep("-p", host.pid)
    wait_for_name(host.map, "early.lua:0")
    host(loop % "late")
    wait_for_name(host.map, "late.lua:0")
    host.process.stdin.close()
    assert keeper.wait() == 0


def test_nginx_with_new_workers(map_of, nginx, keep):
    server = nginx("""location / { content_by_lua_block {
        local function step(x) return x / 1.5 end
        local x = 1 for _ = 1, 1000 do x = step(x) + 1 end ngx.say(x) } }""")
    keeper = keep("-p", server.pid)
    map_of(server.pid)
    seen = []
    for _ in range(2):
        [worker] = wait_for(lambda: set(server.workers()) - set(seen))
        seen.append(worker)
        path = map_of(worker)
        run(sys.executable, "-c", f"import urllib.request as r; r.urlopen('{server.url}')")
        wait_for(lambda: any(name.endswith(":step") for name in names(path)), "the worker's map")
        os.kill(worker, signal.SIGKILL)
    stop(keeper)
    for worker in server.workers():
        map_of(worker)


def test_all_and_by_name(start, map_of, pid_namespace):
    target = start(prefix=pid_namespace)
    path = map_of(target("return C.getpid()"))
    for choice in (["-a"], ["--name", "luajit"]):
        path.unlink(missing_ok=True)
        vmtop("perf", "map", "--duration", 0.01, *choice, prefix=pid_namespace)
        assert "app.lua:first" in names(path)


def owner_and_mode(path):
    return os.stat(path).st_uid, stat.S_IMODE(os.stat(path).st_mode)


def test_only_who_may_read_the_process_may_read_its_map(start):
    target = start(prefix=UNPRIVILEGED)
    for prefix in ((), UNPRIVILEGED, ()):
        vmtop(*ONCE, "-p", target.pid, prefix=prefix)
        assert owner_and_mode(target.map) == (NOBODY, 0o600)
        assert "app.lua:first" in names(target.map)
    pr_set_dumpable = 4
    target(f"C.prctl({pr_set_dumpable}, 0)")
    vmtop(*ONCE, "-p", target.pid)
    assert owner_and_mode(target.map) == (0, 0o600)


def test_what_is_at_the_name_is_never_written_through(start, tmp_path):
    target, other = start(), tmp_path / "other"
    other.write_text("precious\n")
    for make, reason in ((lambda: target.map.symlink_to(other), "symbolic link"),
                         (lambda: os.mkfifo(target.map), "not a regular file"),
                         (lambda: target.map.write_text("1000 10 own\n"), "another program")):
        make()
        before = os.lstat(target.map)
        # With no duration it ends all the same, as there is nothing that it could do.
        assert reason in vmtop("perf", "map", "-p", target.pid, status=1).stderr
        assert os.lstat(target.map)[:7] == before[:7] and other.read_text() == "precious\n"
        target.map.unlink()
    assert not list(Path("/tmp").glob(f".{target.map.name}*"))


def test_a_file_of_an_earlier_process_is_replaced(start):
    target, earlier = start(), start()
    earlier("compile('old', 'stale')")
    vmtop(*ONCE, "-p", earlier.pid)
    earlier.map.rename(target.map)
    vmtop(*ONCE, "-p", target.pid)
    assert "old.lua:stale" not in names(target.map)
    target.map.write_text("1000 10 stale\n")
    os.utime(target.map, (1, 1))
    os.link(target.map, earlier.map)
    vmtop(*ONCE, "-p", target.pid)
    assert "app.lua:first" in names(target.map) and earlier.map.read_text() == "1000 10 stale\n"


@pytest.mark.parametrize("mode", ["w", "a"])
def test_a_map_that_the_process_starts_itself_is_left_to_it(start, keep, mode):
    target = start(prefix=UNPRIVILEGED)
    keeper = keep("-p", target.pid)
    assert "keeping" in keeper.stdout.readline()
    target(f"own = assert(io.open('{target.map}', '{mode}')) compile('more', 'second')")
    assert "another program writes it" in keeper.stdout.readline()
    target(r"own:write('1000 10 own\n') own:close()")
    stop(keeper, status=1)
    assert target.map.read_text().endswith("1000 10 own\n")


def test_a_second_vmtop_waits_for_the_first(start, keep):
    target = start()
    first = keep("-p", target.pid)
    assert "keeping" in first.stdout.readline()
    second = keep("-p", target.pid)
    assert "another vmtop" in second.stdout.readline()
    first.kill()
    target("compile('more', 'second')")
    wait_for_name(target.map, "more.lua:second")
    stop(second)


CONTAINER = ("unshare", "--user", "--map-root-user", "--mount", "--pid", "--fork", "--kill-child")


@pytest.fixture
def contained(start, map_of):
    """contained(MOUNT) is an ordinary user's container, with that on its /tmp, and its pid."""
    def contained(mount):
        target = start(prefix=UNPRIVILEGED, before=CONTAINER)
        [target.pid] = children(target.pid)
        target.map = map_of(target.pid)
        assert target(f"return os.execute('mount {mount} /tmp')") == "0"
        return target, Path(f"/proc/{target.pid}/root/tmp/perf-1.map")
    return contained


def test_a_container_has_its_map_inside_and_outside(contained, keep):
    target, inside = contained("-t tmpfs -o size=16k none")
    keeper = keep("-p", target.pid, "--no-children")
    for path in (inside, target.map):
        wait_for_name(path, "app.lua:first")
        assert owner_and_mode(path) == (NOBODY, 0o600)
    # On a full disk the last map stays whole, and the next comes once there is room.
    target("os.execute('cat /dev/zero >/tmp/filler 2>&-') compile('more', 'second')")
    wait_for(lambda: "No space left" in keeper.stdout.readline())
    assert "app.lua:first" in names(inside)
    target("os.remove('/tmp/filler')")
    wait_for_name(inside, "more.lua:second")
    assert os.listdir(inside.parent) == [inside.name]
    target.process.stdin.close()
    assert keeper.wait() == 0 and "more.lua:second" in names(target.map)


def test_a_container_gets_no_file_where_it_could_not_write_one(contained, public_path):
    closed = public_path / "closed"
    closed.mkdir(0o755)
    target, _ = contained(f"--bind {closed}")
    assert "Permission denied" in vmtop(*ONCE, "-p", target.pid).stderr
    assert not os.listdir(closed) and "app.lua:first" in names(target.map)


def test_targets_that_have_nothing_to_map(spawn):
    assert "give a target" in vmtop("perf", "map", status=2).stderr
    assert "no LuaJIT VM in" in vmtop("perf", "map", "--", "true", status=1).stderr
    python = spawn(sys.executable, "-uc", "import time; print(); time.sleep(100)")
    python.stdout.readline()
    assert "use vmtop perf record" in vmtop("perf", "map", "-p", python.pid, status=1).stderr
