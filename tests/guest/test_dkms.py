# SPDX-License-Identifier: GPL-2.0-only
"""The source that DKMS is given builds by itself, with the kernel's own make."""
import pytest

from harness import OUT, ROOT, run, vmtop


@pytest.mark.once
def test_the_dkms_command_builds_a_module_of_this_version(tmp_path):
    alone = {"MAKEFLAGS": "", "MAKELEVEL": ""}
    run("make", "-C", ROOT, "install-dkms", f"DESTDIR={tmp_path}", env=alone)
    version = vmtop("--version").stdout.split()[1]
    build = tmp_path / "vmtop" / version / "build"
    build.parent.mkdir(parents=True)
    (tmp_path / f"usr/src/vmtop-{version}").rename(build)

    run("bash", "-c", 'source dkms.conf && eval "${MAKE[0]}"', cwd=build,
        env={**alone, "dkms_tree": str(tmp_path),
             "kernel_source_dir": str(OUT / "guest/6.1/headers")})
    assert run("/sbin/modinfo", "-F", "version", build / "vmtop.ko").stdout.strip() == version
