"""What the command line guesses, and how its help reads."""

import re
import shlex
from pathlib import Path

import pytest

import made_up
from support import commands, sonde


@pytest.mark.parametrize("words, meant", [
    ("reprot", "report"), ("anno", "annotate"), ("reach mrege", "merge"), ("xyzzy", None),
    ("report --no-kernl", "--no-kernel"), ("record --durration=5", "--duration"),
    ("report -json", "--json"), ("report --xyzzy", None), ("report -Z", None),
    ("stat -e cycels true", "cycles"), ("record -e page-fault:u true", "page-faults"),
    ("stat -e xyzzy true", None)])
def test_a_slip_gets_a_suggestion(words, meant):
    said = sonde(*words.split(), status=2).stderr
    assert re.findall(r"did you mean '(.*?)'\?", said) == [meant] * bool(meant)


def test_the_suffix_gives_the_format():
    path = made_up.write("a.data", made_up.mixed({"main;work": 3}))
    for name, kind in {"a.svg": "svg", "a.html": "html", "a.pb.gz": "pprof", "a.folded": "folded",
                       "a.speedscope.json": "speedscope", "a.pftrace": "perfetto"}.items():
        sonde("export", path, "-o", name)
        assert Path(name).read_bytes() == sonde("export", path, "-f", kind, text=False).stdout
    sonde("export", path, "-o", "b.svg", "-f", "folded")
    assert Path("b.svg").read_text() == "app;main;work 3\n"
    assert "--format" in sonde("export", path, "-o", "a.json", status=2).stderr
    assert not Path("a.json").exists()


def test_help_opens_with_examples_that_parse_and_has_short_sections():
    for command in commands():
        usage, *parts = sonde(*command, "--help").stdout.split("\n\n")
        if "COMMAND [OPTIONS]" in usage:
            continue
        title, *examples = parts[0].splitlines()
        assert title == "Examples:" and len(examples) >= 2, command
        for example in examples:
            words = shlex.split(example.split(" -- ")[0], comments=True)[1:]
            assert tuple(words[:len(command)]) == command
            assert sonde(*words, "--help").stdout.startswith(usage)
        titles = [part.splitlines()[0] for part in parts]
        assert len(set(titles)) == len(titles)
        assert max(len(part.splitlines()) for part in parts) <= 20
