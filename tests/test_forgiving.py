"""What the command line guesses, and how its help reads."""

import json
import re
import shlex
from pathlib import Path

import pytest

import made_up
from support import commands, sonde, sonde_json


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


@pytest.mark.parametrize("words, hint", [
    ("report -e cpu-clok", "no such event, but 'cpu-clock'"),
    ("script --only-module libshapes", "did you mean 'libshapes-61a.so'?"),
    ("report --module apps", "did you mean 'app'?"),
    ("report --callers area", "did you mean 'm::Square::area' or 'geo::area'?"),
    ("report -S mian", "did you mean 'main'?"),
    ("annotate area", "did you mean 'm::Square::area' or 'geo::area'?"),
    ("report -S main --tid 7", "matches the filters"),
    ("report --module app -S geo::area", "matches the filters"),
    ("report -S xyzzy", "matches the filters")])
def test_a_pattern_that_matches_nothing_gets_a_suggestion(words, hint):
    made_up.write("sonde.data", made_up.phased({"main;<m::Square as m::Shape>::area": 1,
                                                "main;libshapes-61a.so|geo::area(int)": 1}))
    assert sonde(*words.split(), status=None).stderr.endswith(hint + "\n")


def test_a_pattern_finds_a_method_of_rust_by_its_crate():
    own = ["<m::Square as core::fmt::Debug>::fmt", "<u32 as m::Shape>::area"]
    others = ["<core::cell::Cell<u8>>::get", "<&mut core::fmt::Formatter as m::Shape>::area",
              "<[core::cell::Cell<u8>] as core::cmp::Ord>::cmp", "<A as core::cmp::Ord>::cmp"]
    made_up.write("sonde.data", made_up.mixed({f"main;{name}": 1 for name in own + others}))
    rows = sonde_json("report", "--hide", "core::*")["rows"]
    assert {row["symbol"]: row["self"] for row in rows} == {"main": 4, **dict.fromkeys(own, 1)}


def test_times_and_percentages_take_their_units():
    made_up.write("sonde.data", made_up.phased({"main;early": 100, "main;late": 900}))
    whole = sonde_json("report")
    for with_unit, plain in [("--elapsed=0s,100ms", "--elapsed=0,0.1"),
                             ("--elapsed=0.5s,", "--elapsed=0.5,"),
                             ("--percent-limit=20%", "--percent-limit=20")]:
        assert sonde_json("report", with_unit) == sonde_json("report", plain) != whole
    counts = sonde("stat", "-j", "-I", "0.02s", "--interval-count", 1, "-e", "cs", "sleep", 300)
    assert json.loads(counts.stderr)["time_ns"] >= 20e6
    assert "less than 1 ms" in sonde("stat", "-I", "20us", "true", status=2).stderr
    assert "0.001" in sonde("reach", "record", "--interval", "5ns", "true", status=2).stderr
