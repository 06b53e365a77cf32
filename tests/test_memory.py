"""Allocations that fail: Sonde gives its whole result, or says that memory ran out."""

import os
import re
import resource
import shutil
from pathlib import Path

import pytest

from attaching import EVERY_FAULT, running
from configs import wait_for
from endings import FAMILY, assert_family_is_gone
from perf_files import perf_record
from support import SANITIZED, SONDE, TIMEOUT, compile_program, sonde, sonde_json

pytestmark = pytest.mark.skipif(SANITIZED, reason="ASan has its own allocator, and needs terabytes")

COMPLAINT = re.compile(rb"sonde: (out of memory|.*: Cannot allocate memory)\n")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("memory")
    compile_program(directory / "scarce.so", "scarce_memory.c", "-shared", "-fPIC")
    app = compile_program(directory / "app", "inlined.c", "-g", "-gz", "-static")
    sonde("record", "-o", directory / "sonde.data", "-e", "cpu-clock:u", "--", app, "0.01")
    return directory


def with_shim(files, **variables):
    return {**os.environ, "LD_PRELOAD": files / "scarce.so",
            **{name: str(value) for name, value in variables.items()}}


def sweep(files, command):
    """Run a command once for each place where it allocates, with the first allocation failing."""
    sonde(*command, env=with_shim(files, PLACES_FILE="places"), text=False)
    for number in Path("places").read_text().split():
        yield number, sonde(*command, env=with_shim(files, FAIL_FROM=number, FAIL_UNTIL=number),
                            status=None, text=False)


def assert_whole_or_refused(outcomes, whole):
    refusals = 0
    for trial, done in outcomes:
        if done.returncode:
            assert done.returncode == 1 and COMPLAINT.fullmatch(done.stderr), (trial, done.stderr)
            refusals += 1
        else:
            assert (done.stdout, done.stderr) == (whole.stdout, whole.stderr), trial
    assert refusals


@pytest.mark.parametrize("words", ["report --json", "script --json", "export -f pprof"])
def test_a_reader(files, words):
    command = [*words.split(), "-i", files / "sonde.data"]
    assert_whole_or_refused(sweep(files, command), sonde(*command, text=False))


def test_an_import(files):
    perf_record("perf.data", "-z", "-e", "cpu-clock:u", "-F", "500", "--call-graph", "dwarf",
                files / "app", "0.01")
    command = ["export", "-f", "folded", "-i", "perf.data"]
    whole = sonde(*command, text=False)
    assert b";hidden;middle" in whole.stdout
    assert_whole_or_refused(sweep(files, command), whole)


def test_a_recorder(files):
    command = ["record", "-q", *EVERY_FAULT, "-o", "out/sonde.data", files / "app", "0"]
    os.mkdir("out")
    seen = set()
    for number, done in sweep(files, command):
        names = set(os.listdir("out")) - {"sonde.data.old"}
        assert names <= {"sonde.data"}, number
        info = sonde_json("info", "-i", "out/sonde.data") if names else None
        if done.returncode:
            # An ordinary user may be unable to lock rings of the size that is asked for.
            said = re.sub(rb"sonde: rings have .*\n", b"", done.stderr)
            assert done.returncode == 1 and said.count(b"\n") == 1, (number, said)
            assert b"memory" in said, (number, said)
        else:
            assert not info["interrupted"] and info["stops"]["root"] > info["samples"] / 2, number
        seen.add((done.returncode, info and info["interrupted"]))
        shutil.rmtree("out")
        os.mkdir("out")
    assert {(1, None), (1, True)} <= seen


def test_a_recorder_without_memory_ends_the_commands_whole_family(scenes):
    """Its address space is closed while it runs, and it then has a new library to map."""
    script = FAMILY.replace('exec "$0"', 'read line; exec "$0"')
    with running(SONDE, "record", "--", "sh", "-c", script, scenes) as child:
        wait_for(lambda: os.path.exists("pids") and len(Path("pids").read_text().split()) == 4)
        wait_for(Path("sonde.data").exists)
        resource.prlimit(child.pid, resource.RLIMIT_AS, (0, 0))
        print(file=child.stdin, flush=True)
        assert child.wait(TIMEOUT) == 1
        assert_family_is_gone()
        assert child.stderr.read() == "sonde: out of memory\n"
    assert sonde_json("info")["interrupted"]


def under_limits(command):
    """From what the loader alone takes, until the command succeeds."""
    for megabytes in range(4, 1000, 3):
        limit = (megabytes << 20, resource.RLIM_INFINITY)
        done = sonde(*command, status=None, text=False,
                     preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, limit))
        if done.returncode != 127:
            yield megabytes, done
        if not done.returncode:
            return
    pytest.fail("no limit is enough")


def test_a_reader_under_a_limit_on_address_space(files):
    command = ["script", "--json", "-i", files / "sonde.data"]
    assert_whole_or_refused(under_limits(command), sonde(*command, text=False))


def test_a_recorder_under_a_limit_on_address_space(files):
    for megabytes, done in under_limits(["record", "-q", files / "app", "0.01"]):
        assert done.returncode in (0, 1), (megabytes, done.stderr)
        assert not done.returncode or b"memory" in done.stderr, (megabytes, done.stderr)
        assert not list(Path().glob(".sonde-*"))
    assert sonde_json("info")["stops"]["root"]
