"""A remedy is printed once, and only where it fits."""

import os
import pty
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from made_up import mixed, sample, write
from recording import ordinary_user
from support import IS_ROOT, ROOT, compile_program, run, sonde, sonde_json

PARANOID = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
NO_SERVERS = {name: value for name, value in os.environ.items() if name != "DEBUGINFOD_URLS"}
ROOT_FACTS = {"privileged": 1, "kernel_allowed": 1}
SOME = {"main;work": 10}


def remedies(stop, *lines, **facts):
    lines = [sample(0, ["main"], stop=stop), *lines,
             *(f"property\t{key}\t{value}" for key, value in facts.items())]
    return re.findall("remedy: (.*)", sonde("info", write("a.data", lines)).stdout)


def options_in(texts):
    return set(re.findall(r"(?<![\w-])(?:--[\w-]+|-m|as root|ulimit)\b", " ".join(texts)))


@pytest.mark.parametrize("facts, offered", [
    ({"engine": "perf"}, {"as root", "--engine", "--call-graph"}),
    ({"engine": "perf", **ROOT_FACTS}, {"--call-graph"}),
    ({"engine": "perf", "no_join": 1}, {"--no-join"}),
    ({"engine": "perf", "stack_bytes": 4096}, {"--call-graph"}),
    ({"engine": "signal", "no_join": 1}, {"--no-join"}),
    ({"engine": "signal"}, set())])
def test_a_deep_stack_gets_only_what_the_recorder_lacked(facts, offered):
    assert options_in(remedies("copy_ended", **facts)) == offered


def test_a_recording_notes_the_options_that_limit_it():
    def facts(*options):
        sonde("record", *options, "true")
        found = sonde_json("info")["properties"]
        assert found["kernel_allowed"] == str(int(IS_ROOT or PARANOID < 2))
        return {key: found[key] for key in found if key.startswith("no_") or key == "stack_bytes"}

    assert facts() == {}
    assert facts("--no-join", "--call-graph", "dwarf,4096") == {"no_join": "1",
                                                                "stack_bytes": "4096"}
    assert facts("--no-runtimes", "--no-inherit", "--call-graph", "fp") == {
        "no_runtimes": "1", "no_inherit": "1", "stack_bytes": "0"}


def test_larger_rings_are_offered_only_after_a_loss():
    assert options_in(remedies("not_caught")) == {"as root"}
    assert options_in(remedies("not_caught", **ROOT_FACTS)) == set()
    assert options_in(remedies("not_caught", "lost\t5", **ROOT_FACTS)) == {"-m"}
    assert "ulimit" not in sonde("info", "a.data").stdout
    assert options_in(remedies("no_mapping", "lost\t5")) == set()
    assert "ulimit" in sonde("info", "a.data").stdout


@pytest.mark.skipif(PARANOID != 2, reason="it takes a paranoid level of 2")
def test_a_user_is_told_once_how_to_see_the_kernel():
    with ordinary_user() as (directory, as_user):
        def said(*options):
            return run(directory / "sonde", "record", *options, "dd", "if=/dev/zero",
                       "of=/dev/null", "bs=1M", "count=3000", **as_user).stderr

        text = said("--off-cpu", "-e", "cpu-clock")
        assert "kernel_time" in text and text.count("perf_event_paranoid") == 1
        assert ":u" not in said("-e", "cpu-clock").split("paranoid=1")[1]
        assert "no :u" in said("-e", "cpu-clock:u")


def test_a_python_that_was_launched_is_not_told_to_be():
    script = "def f(n): return n if n < 2 else f(n - 1) + f(n - 2)\nf(29)"
    sonde("record", "--no-inherit", "/usr/bin/python3", "-Sc", script)
    assert {spot["remedy"] for spot in sonde_json("info")["blind"]
            if "Python frames" in spot["meaning"]} == {"record without --no-inherit"}


def said_to_a_terminal(*arguments, env=NO_SERVERS):
    terminal, its_side = pty.openpty()
    with open(terminal, "rb", buffering=0) as reader, open(its_side, "wb", buffering=0) as writer:
        sonde(*arguments, capture_output=False, stdout=subprocess.DEVNULL, stderr=writer, env=env)
        writer.write(b"END")
        said = b""
        while not said.endswith(b"END"):
            said += reader.read(4096)
    return said.decode().removesuffix("END")


@pytest.mark.parametrize("words", ["script a", "export a -f folded", "export a -o a.svg",
                                   "diff a b"])
def test_each_view_says_once_how_to_get_the_names(words):
    for stacks, count in ({"main;libz.so|0x10": 10}, 1), (SOME, 0):
        write("a", mixed(stacks))
        write("b", mixed(stacks, tid=101))
        said = said_to_a_terminal(*words.split())
        assert said.count("in libz.so; install the debug symbols, set DEBUGINFOD") == count
        assert "debug symbols" not in sonde(*words.split()).stderr


@pytest.fixture(scope="module")
def costs(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("costs") / "costs", "costs.c")


def test_top_says_how_to_get_the_names(costs):
    run("strip", "-o", "app", costs)
    said = said_to_a_terminal("top", "--stdio", "./app", "user", 0.05)
    assert said.count("in app; install the debug symbols") == 1


def test_lines_are_asked_for_once_and_a_server_that_is_set_is_not_offered(costs):
    sonde("record", costs, "user", 0.05)
    with_server = {**os.environ, "DEBUGINFOD_URLS": f"file://{Path.cwd()}/none",
                   "DEBUGINFOD_CACHE_PATH": f"{Path.cwd()}/cache"}
    for words in ["annotate", "*"], ["report", "--sort", "line"]:
        for env, count in (NO_SERVERS, 1), (with_server, 0):
            said = sonde(*words, env=env).stderr
            assert said.count("build it with -g") == 1 and said.count("DEBUGINFOD_URLS") == count
    assert "-g" not in sonde("report").stderr
    text = sonde("report", write("a", mixed({"main;libz.so|0x10": 10})), env=with_server).stdout
    assert "--symfs" in text and "DEBUGINFOD_URLS" not in text


def test_annotate_gives_each_remedy_once():
    write("sonde.data", mixed({f"main;lib{name}.so|{name}": 1 for name in "abc"}))
    said = sonde("annotate", "[abc]", status=1).stderr
    assert said.count("cannot annotate") == 3 and said.count("--symfs") == 1


def test_a_missing_source_is_named_once():
    source = Path(shutil.copy(ROOT / "docs/example.c", ".")).absolute()
    sonde("record", compile_program("app", "-g", source))
    source.unlink()
    assert sonde("annotate", "c[ho]*", "--module", "app").stderr == \
        f"sonde: {source} is not here; --source-dir says where to look\n"
    assert sonde("annotate", "checksum", "--source-dir", ".").stderr == \
        f"sonde: {source} is not here, nor under --source-dir\n"


def test_an_empty_recording_gets_no_hint_that_leads_nowhere():
    write("sonde.data", [])
    assert "sonde report" not in sonde("annotate", status=1).stderr
    assert "--off-cpu" in sonde("waits").stderr
    assert sonde("spans").stdout == ""


def test_an_error_names_no_source_without_a_config():
    said = sonde("record", "--heap", "-e", "xyzzy", "true", status=2).stderr
    assert said.startswith("sonde: unknown event")
