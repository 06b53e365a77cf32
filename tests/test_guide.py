"""Each command of docs/guide.md runs, and prints what the guide shows, but for the figures."""

import os
import re
import shutil
from pathlib import Path

import pytest
from phone import phone
from support import BUILD, IS_ROOT, ROOT, need, run

SECTIONS = dict(re.findall(r"^#+ (.*)\n((?s:.*?))(?=^#+ |\Z)",
                           (ROOT / "docs/guide.md").read_text(), re.M))
FIGURE = r"(?<![\w:])[+-]?\d+(?:\.\d+)?(?: (?:[mun]?s|[kM]?B|[KM]iB)\b)?"


def steps(section):
    """Each command, with the lines that the guide shows for it."""
    session = "".join(re.findall(r"^```console\n(.*?)^```", SECTIONS[section], re.M | re.S))
    return [(command, shown.splitlines())
            for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", session, re.M)]


def shape(line):
    """A share of 0 can be left blank, so shares in a row count as one."""
    return re.sub(r"(N% )+", "N% ", " ".join(re.sub(FIGURE, "N", line).split()))


def follow(section, env):
    """Other lines may come between those that are shown: blind spots differ between machines."""
    for command, shown in steps(section):
        command = command.replace("/data/local/tmp", os.getcwd())
        printed = run("sh", "-c", f"{command} 2>&1",
                      env={**env, "PATH": f"{BUILD}:{env['PATH']}"}).stdout
        rest = map(shape, printed.splitlines())
        for line in (line for line in shown if line != "..."):
            pattern = ".*".join(map(re.escape, shape(line).split("...")))
            assert any(re.fullmatch(pattern, found) for found in rest), (command, line, printed)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    need("cc", "objdump")
    directory = tmp_path_factory.mktemp("guide")
    shutil.copy(ROOT / "docs/example.c", directory)
    [(command, _)] = steps("Guide")
    run("sh", "-c", command, cwd=directory)
    return directory


@pytest.mark.parametrize("section", list(SECTIONS)[1:])
def test_the_guide_shows_what_sonde_prints(built, section):
    if section == "It waits" and not IS_ROOT:
        pytest.skip("only root sees who woke a thread")
    shutil.copytree(built, Path.cwd(), dirs_exist_ok=True)
    assert any(shown for _, shown in steps(section))
    follow(section, phone() if "phone" in section else os.environ)
