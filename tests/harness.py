# SPDX-License-Identifier: GPL-2.0-only
"""What end-to-end tests and benches share. The fixtures over it are in conftest.py."""
import functools
import json
import os
import platform
import re
import signal
import socket
import subprocess
import time
from pathlib import Path

from hypervisor import undisturbed

ROOT = Path(__file__).resolve().parent.parent
WORKLOADS = ROOT / "tests/workloads"
OUT = Path(os.environ.get("VMTOP_OUT", ROOT / "build")).resolve()
# The processor that vmtop and its targets are built for. Another than ours can only run in a guest.
HOST_ARCH = platform.machine().replace("aarch64", "arm64")
ARCH = os.environ.get("VMTOP_ARCH", HOST_ARCH)
FOREIGN = ARCH != HOST_ARCH
TRIPLET = ARCH.replace("arm64", "aarch64") + "-linux-gnu"
LIBDIR = "usr/lib/" + TRIPLET
HOST_DEPS = Path(os.environ.get("VMTOP_DEPS", ROOT / "build/deps")).resolve()
DEPS = HOST_DEPS / ARCH if FOREIGN else HOST_DEPS
VMTOP = Path(os.environ.get("VMTOP", OUT / "vmtop")).resolve()
# What runs outside a guest, to read the recordings that are made in one.
HOST_VMTOP = OUT.with_name("vmtop") if FOREIGN else VMTOP
SANITIZED = VMTOP.parent.name == "sanitized"

# Seeing these, vmtop would launch commands as the user who ran sudo.
for variable in ("SUDO_UID", "SUDO_GID", "SUDO_USER", "SUDO_COMMAND"):
    os.environ.pop(variable, None)

# Only a test that is failing waits this long.
TIMEOUT = 120
NOBODY = 65534
NOT_FOUND = "[incomplete: VM not found yet]"
BACKENDS = ("bpf", "poll")

# Every build takes SCRIPT ARGUMENT... through lua_command().
INTERPRETERS = ("luajit", "luajit2", "conda-luajit", "conda-openresty")
LUAJIT_BUILDS = INTERPRETERS + ("tarantool", "nvim", "conda-nvim")


@functools.cache
def fetch(name, arch=ARCH):
    """The folder where scripts/fetch has unpacked its recipe `name`."""
    subprocess.run([ROOT / "scripts/fetch", name], check=True,
                   env={**os.environ, "VMTOP_DEPS": str(HOST_DEPS), "VMTOP_ARCH": arch})
    return (HOST_DEPS if arch == HOST_ARCH else DEPS) / name


def program(name, arch=ARCH):
    """The path of a wrapper that execs a fetched program."""
    return fetch("prometheus" if name == "promtool" else name, arch).with_name("bin") / name


def libluajit(build="luajit"):
    """The shared library of one of Debian's builds."""
    return fetch(build) / LIBDIR / "libluajit-5.1.so.2"


def lua_command(script, *arguments, build="luajit"):
    """The command that runs `script`, a path or the name of a workload, on a LuaJIT build."""
    words = [str(WORKLOADS / script), *map(str, arguments)]
    if not build.endswith("nvim"):
        return [str(program(build)), *words]
    # Neovim 0.7 has no -l, and its print() is for the editor's message area.
    quoted = ", ".join(f"[==[{word}]==]" for word in words)
    return [str(program(build)), "--headless", "--clean", "-n", "-c",
            f"lua arg = {{ [0] = {quoted} }}; "
            "print = function(line) io.write(tostring(line), '\\n') io.flush() end; "
            "local ok, why = pcall(dofile, arg[0]); "
            "if not ok then io.stderr:write(why, '\\n') end; os.exit(ok and 0 or 1)"]


def run(*command, status=0, env=None, timeout=TIMEOUT, **options):
    """Runs a command to its end and checks its exit status, unless `status` is None.

    `env` is added to the environment. Output is captured as text unless `options` say otherwise.
    """
    stdin = options.pop("input", None)
    options = {"stdin": subprocess.DEVNULL if stdin is None else subprocess.PIPE,
               "stderr": subprocess.PIPE, **options}
    with Processes() as spawn:
        process = spawn(*command, env=env, **options)
        output, errors = process.communicate(stdin, timeout)
    assert status in (None, process.returncode), \
        f"{process.args} exited with {process.returncode}, not {status}:\n{errors}"
    return subprocess.CompletedProcess(process.args, process.returncode, output, errors)


def vmtop(*arguments, prefix=(), **options):
    """As run(), for the vmtop under test. `prefix` is UNPRIVILEGED, say, or a namespace."""
    return run(*prefix, HOST_VMTOP, *arguments, **options)


def report(*arguments, **options):
    """The parsed output of `vmtop report --format json ARGUMENTS`."""
    return json.loads(vmtop("report", "--format", "json", *arguments, **options).stdout)


def report_with_truth(*arguments, **options):
    """As report() of a launched workload, and with it the truth that the workload printed."""
    result = undisturbed(lambda: vmtop("report", "--format", "json", *arguments, **options))
    return json.loads(result.stdout), truth(result.stderr)


def once_attached(result):
    """A report, less the moments in which a launched command ran while vmtop attached to it.

    That time is a large part of a brief run on a busy machine. tests/test_books.py bounds it.
    """
    early = sum(row["self"] for row in result["functions"] if row["name"] == NOT_FOUND)
    return {**result, "samples": result["samples"] - early,
            "incomplete": result["incomplete"] - early,
            "functions": [row for row in result["functions"] if row["name"] != NOT_FOUND]}


def folded(*arguments, **options):
    """`vmtop report --format folded ARGUMENTS`, as {(root, ..., leaf): count}."""
    lines = vmtop("report", "--format", "folded", *arguments, **options).stdout.splitlines()
    stacks = {}
    for stack, count in (line.rsplit(" ", 1) for line in lines):
        frames = tuple(stack.split(";"))
        stacks[frames] = stacks.get(frames, 0) + int(count)
    return stacks


def truth(output):
    """{name: percentage} from a workload's "truth NAME PERCENTAGE" lines."""
    shares = {name: float(share)
              for name, share in re.findall(r"^truth (\S+) ([\d.]+)\s*$", output, re.M)}
    assert shares, f"the workload printed no truth:\n{output}"
    return shares


def wait_for(condition, what=None, timeout=TIMEOUT):
    """Calls `condition` until its result is true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what or condition}"
        time.sleep(0.02)
    return result


def cpu_seconds(pid):
    """The user and system time of all of a process's threads."""
    fields = Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def wait_until_busy(process, seconds=0.15):
    """Waits until a workload is past its start-up, going by the CPU time that it has used."""
    wait_for(lambda: process.poll() is not None or cpu_seconds(process.pid) >= seconds,
             f"{process.args} to get busy")
    assert process.returncode is None, f"{process.args} ended with {process.returncode}"
    return process


def children(pid):
    return [int(word) for word in run("pgrep", "-P", pid, status=None).stdout.split()]


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


class Processes:
    """`with Processes() as spawn:` ends what spawn() started, and its process group, by id."""

    def __init__(self):
        self.started = []

    def __enter__(self):
        return self

    def __call__(self, *command, env=None, **options):
        """As Popen, with `env` added to the environment, no input, and output to a text pipe."""
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "text": True, **options}
        self.started.append(subprocess.Popen(
            [word if isinstance(word, bytes) else str(word) for word in command],
            env={**os.environ, **(env or {})}, start_new_session=True, **options))
        return self.started[-1]

    def __exit__(self, *failure):
        for process in reversed(self.started):
            try:
                os.killpg(process.pid, signal.SIGKILL)
            except ProcessLookupError:
                pass
            for pipe in (process.stdout, process.stderr):
                if pipe:
                    pipe.close()
            process.wait()


# Put before a command, it runs that as nobody, with the same process id.
UNPRIVILEGED = (str(ROOT / "tests/as-nobody"), str(ROOT), str(OUT), str(HOST_DEPS), "--")
# Put before vmtop, it shares one CPU with a command that it launches.
ONE_CPU = ("taskset", "-c", max(os.sched_getaffinity(0)))
# Put before that command, it runs only while vmtop waits, however slow or busy the machine is.
YIELDING = ("chrt", "--idle", 0)


def pid_namespace(spawn):
    """Makes a private pid namespace, and returns the words that run a command inside it."""
    holder = spawn("unshare", "--pid", "--fork", "--mount-proc", "--kill-child",
                   "sh", "-c", "echo ready; while :; do sleep 1000; done")
    assert holder.stdout.readline() == "ready\n"
    return ("nsenter", "--target", str(children(holder.pid)[0]), "--pid", "--mount", "--wd=.")


def compiler():
    """The words that run gcc for the processor under test."""
    return (f"{TRIPLET}-gcc", f"--sysroot={fetch('sysroot')}") if FOREIGN else ("gcc",)


def compile_c(source, output, *flags, luajit=None):
    """Compiles a helper program; `luajit` names a Debian build to link into it statically."""
    if luajit:
        root = fetch(luajit)
        flags += (f"-I{root}/usr/include/luajit-2.1", root / LIBDIR / "libluajit-5.1.a",
                  "-lm", "-ldl")
    run(*compiler(), "-O2", "-D_GNU_SOURCE", "-Wall", "-Werror", "-pthread", "-o", output,
        WORKLOADS / source, *flags)
    return output


class Nginx:
    """Debian's nginx with its Lua module, on a loopback port.

    `server`, `http`, `main` and `events` are lines for those blocks of its configuration.
    """

    def __init__(self, spawn, folder, server, http="", workers=1, main="", events=""):
        modules = fetch("nginx") / "usr/lib/nginx/modules"
        temporary = "".join(f"{kind}_temp_path {folder}/{kind};"
                            for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        self.spawn = spawn
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = folder / "error.log"
        (folder / "nginx.conf").write_text(f"""
            load_module {modules}/ndk_http_module.so;
            load_module {modules}/ngx_http_lua_module.so;
            daemon off; user root; worker_processes {workers}; {main}
            pid {folder}/nginx.pid; error_log {self.log};
            events {{ {events} }}
            http {{
                access_log off; keepalive_requests 1000000000; {temporary}
                {http}
                server {{ listen 127.0.0.1:{self.port}; {server} }}
            }}""")
        self.master = spawn(program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", self.log)
        self.pid = self.master.pid
        wait_for(lambda: self.master.poll() is not None or len(self.workers()) == workers, "nginx")
        assert self.master.returncode is None, self.log.read_text()

    def workers(self):
        return children(self.pid)

    def load(self, path="/", seconds=TIMEOUT, connections=8):
        """Starts wrk on `path`, and returns its process."""
        return self.spawn(program("wrk"), "-t1", f"-c{connections}", f"-d{seconds}s",
                          self.url + path)
