# SPDX-License-Identifier: GPL-2.0-only
"""The man page and the completions say what --help says, and the manual names only what exists."""
import functools
import re
import shlex

import pytest

from harness import OUT, ROOT, VMTOP, run, vmtop, wait_for

pytestmark = pytest.mark.once

README = ROOT / "README.md"
PAGES = [README, *(ROOT / "Documentation").glob("*.md")]


@functools.cache
def help_text(*command):
    return vmtop(*command, "--help", env={"LC_ALL": "C"}).stdout


def listed(title, *command):
    listing = re.search(rf"^{title}.*:\n((?:  .*\n)+)", help_text(*command), re.M)[1]
    return re.findall(r"^  (\w+)", listing, re.M)


def commands():
    return listed("Commands")


def perf_commands():
    return listed("Commands", "perf")


def every_command():
    """The words after vmtop of each, from the screen's none to the two of those under perf."""
    return [(), *((name,) for name in commands()), *(("perf", name) for name in perf_commands())]


def options(*command):
    found = re.findall(r"^  (?:(-.),|   ) (--[\w-]+)", help_text(*command), re.M)
    return {word for pair in found for word in pair if word}


def every_option():
    return set().union(*(options(*command) for command in every_command()))


@functools.cache
def man_page():
    page = run("mandoc", "-Tascii", "-Owidth=1000", OUT / "vmtop.1").stdout
    return re.sub(".\b", "", page)


def section(title):
    return re.search(rf"^{title}\n(.*?)^\S", man_page(), re.M | re.S)[1]


def documented_options():
    entries = re.findall(r"^ {7}(-.*)", section("OPTIONS"), re.M)
    return set(re.findall(r"(?<![\w-])--?[\w?][\w-]*", " ".join(entries)))


def test_the_man_page_has_exactly_the_commands():
    named = re.findall(r"^ {7}vmtop ((?:perf )?[a-z]+)", section("COMMANDS"), re.M)
    assert sorted(named) == sorted({" ".join(words) for words in every_command()} - {"", "perf"})


def test_the_man_page_has_exactly_the_options():
    assert {"-p", "--pid", "--format"} <= every_option()
    assert documented_options() == every_option(), "update Documentation/vmtop.1.scd"


def documented(title):
    return re.split(r",? ", " ".join(re.findall(r"^ {7}(\S.*)", section(title), re.M)))


def test_the_man_page_has_exactly_the_views():
    assert sorted(documented("VIEWS")) == sorted(listed("Views", "report"))


def test_the_man_page_has_every_key():
    """Each binding spells its keys for the help screen, in the string before its description."""
    spelled = re.findall(r'"([^"]+)",\s+"[A-Z][^"]*"(?:, \w+)* }',
                         (ROOT / "user/screen/bindings.c").read_text())
    keys = set(" ".join(spelled).split())
    assert {"?", "q", "Enter"} <= keys <= set(documented("KEYS"))


def test_the_man_page_is_well_formed():
    assert run("mandoc", "-Tlint", "-Werror", OUT / "vmtop.1").stdout == ""


def bash_completions(line, folder):
    words = line.split(" ")
    return run("bash", "-c", f"""
        . /usr/share/bash-completion/bash_completion; . {OUT}/completion.bash
        COMP_LINE={shlex.quote(line)} COMP_POINT={len(line)}
        COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}
        _vmtop; echo "${{COMPREPLY[@]}}" """, cwd=folder).stdout.split()


def test_bash_offers_every_command_and_option(tmp_path):
    assert bash_completions("vmtop ", tmp_path) == commands()
    assert bash_completions("vmtop perf ", tmp_path) == perf_commands()
    for command in every_command():
        line = " ".join(["vmtop", *command, "-"])
        assert set(bash_completions(line, tmp_path)) == options(*command)


COMPLETIONS = {
    "vmtop repo": "report",
    "vmtop --backe": "--backend",
    "vmtop record --backend p": "poll",
    "vmtop record --backend=p": "poll",
    "vmtop record -e al": "alloc",
    "vmtop report --format fo": "folded",
    "vmtop report --view zo": "zones",
    "vmtop report -i bef": "before.pb.gz",
    "vmtop diff bef": "before.pb.gz",
    "vmtop record -- unshar": "unshare",
    "vmtop perf rec": "record",
    "vmtop perf record --hel": "--help",
    "vmtop perf record -g -- unshar": "unshare",
}


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_the_tab_key(shell, tmp_path):
    (tmp_path / "before.pb.gz").touch()
    (tmp_path / "_vmtop").symlink_to(OUT / "completion.zsh")
    tmux = ("tmux", "-S", tmp_path / "tmux", "-f", "/dev/null")
    start, set_up = {
        "bash": ("bash --norc", ". /usr/share/bash-completion/bash_completion; "
                                f". {OUT}/completion.bash"),
        "zsh": ("zsh -f", f"fpath+=({tmp_path}); autoload compinit; compinit -u -D"),
    }[shell]

    def shows(text):
        wait_for(lambda: text in run(*tmux, "capture-pane", "-p").stdout, repr(text), timeout=30)

    run(*tmux, "new-session", "-d", "-x200", "-c", tmp_path, f"HISTFILE= exec {start}")
    try:
        run(*tmux, "send-keys", f"{set_up}; PS1=RE'ADY '", "Enter")
        shows("READY")
        for line, word in COMPLETIONS.items():
            run(*tmux, "send-keys", "C-u", line, "Tab")
            shows("READY " + re.sub(r"[^ =]*$", word, line, count=1))
    finally:
        run(*tmux, "kill-server")


def test_each_troubleshooting_heading_is_a_message_of_the_program():
    page = (ROOT / "Documentation/troubleshooting.md").read_text()
    headings = re.findall(r"^### (.*)", page, re.M)
    program = VMTOP.read_bytes()
    assert headings and [text for text in headings if text.encode() not in program] == []


def test_every_link_in_the_manual_leads_somewhere():
    def anchors(page):
        prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)
        return {re.sub(r"[^\w -]", "", title).replace(" ", "-").lower()
                for title in re.findall(r"^#+ (.*)", prose, re.M)}

    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
    assert all(page.name in README.read_text() for page in PAGES[1:])


def test_every_source_path_in_the_manual_exists():
    """A path with NAME or DIR in it is a pattern, which some file must match."""
    in_the_tree = r"(?<![\w/.-])(?:user|kmod|include|scripts|tests|Documentation|\.ci)/[\w/.-]*"
    paths = {path.rstrip(".") for page in PAGES
             for path in re.findall(in_the_tree, page.read_text())}
    assert {"scripts/check-includes", "include/vmtop/luajit/object.h"} <= paths

    def exists(path):
        return any(ROOT.glob(path.replace("NAME", "*").replace("DIR", "**")))

    assert sorted(path for path in paths if not exists(path)) == []


def test_every_page_that_the_man_page_names_exists():
    named = set(re.findall(r"[\w-]+\.md\b", man_page()))
    assert named and named <= {page.name for page in PAGES}
