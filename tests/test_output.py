# SPDX-License-Identifier: GPL-2.0-only
"""Result files, written as root in a folder where another user has been first."""
import os

import pytest

from harness import NOBODY, vmtop

STACKS = "a;b 200\n"


def write(path, **options):
    return vmtop("report", "-i", "-", "--format", "folded", "-o", path, input=STACKS, **options)


@pytest.fixture
def secret(tmp_path):
    (tmp_path / "secret").write_text("kept")
    yield tmp_path / "secret"
    assert (tmp_path / "secret").read_text() == "kept"


def planted(path):
    os.lchown(path, NOBODY, NOBODY)
    return path


def test_a_planted_link_is_not_followed(public_path, secret):
    for name, target in (("file", secret), ("folder", secret.parent)):
        (public_path / name).symlink_to(target)
        planted(public_path / name)
    (public_path / "ours").symlink_to("file")
    for path in ("file", "folder/secret", "ours"):
        assert "another user's symbolic link" in write(public_path / path, status=1).stderr


def test_a_hard_link_is_not_written_through(secret):
    os.link(secret, secret.with_name("out"))
    write(secret.with_name("out"))
    assert secret.with_name("out").read_text() == STACKS


def test_a_planted_file_is_replaced(public_path):
    (public_path / "out").touch()
    with planted(public_path / "out").open() as watcher:
        write(public_path / "out")
        assert watcher.read() == ""
    assert (public_path / "out").stat().st_uid == 0


def test_a_planted_pipe_is_refused(public_path):
    os.mkfifo(public_path / "out")
    assert "another user's pipe" in write(planted(public_path / "out"), status=1).stderr


def test_our_own_links_pipes_and_devices_work(tmp_path, spawn):
    (tmp_path / "link").symlink_to("real")
    (tmp_path / "real").write_text("longer than what replaces it")
    write(tmp_path / "link")
    assert (tmp_path / "real").read_text() == STACKS
    os.mkfifo(tmp_path / "pipe")
    reader = spawn("cat", tmp_path / "pipe")
    write(tmp_path / "pipe")
    assert reader.stdout.read() == STACKS
    assert write("/dev/stdout").stdout == write("/dev/stderr").stderr == STACKS
    assert write("/dev/null").stdout == ""


def test_under_sudo_the_file_is_the_users(public_path):
    write(public_path / "out", env={"SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY)})
    assert (public_path / "out").stat().st_uid == NOBODY


def test_errors_name_the_cause(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    for path, cause in (("/dev/full", "No space left"), (tmp_path, "it is a folder"),
                        (tmp_path / "no/out", "No such file"), (tmp_path / "loop", "Too many")):
        assert cause in write(path, status=1).stderr
