"""Each fuzz target, on its seeds and on mutations of them that are the same each time."""

import os
import re

import pytest

import fuzz_seeds
import made_up
from runtime_support import need_known_node
from support import BUILD, ROOT, need, run, sonde

RUNS = {"recording": 600, "perf": 1200, "folded": 400, "config": 2000, "reach": 1000, "jit": 3000,
        "expression": 10000, "unwind": 1000, "elf": 1000, "daemon": 2000, "jvm": 60,
        "v8": 60, "python": 100, "art": 1000}


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    need("gcc", "clang", "ld.lld", "llvm-dwp", "llvm-objcopy", "llvm-readelf", "javac", "node")
    return fuzz_seeds.make(tmp_path_factory.mktemp("fuzz") / "seeds")


def accepted(seeds, target, runs, inputs):
    """How many inputs got past the parser's checks. A failure leaves its input in `current`."""
    done = run(BUILD / "sonde-fuzz", runs, *inputs, cwd=seeds[1], errors="replace",
               env={**os.environ, "SONDE_FUZZ_TARGET": target, "TMPDIR": os.getcwd()})
    return int(done.stdout.split()[0])


def test_every_target_has_seeds_and_is_run(seeds):
    sources = {path.stem for path in (ROOT / "fuzz").glob("*.c")
               if "\nFUZZ_TARGET(" in path.read_text()}
    assert sources == set(RUNS) == {path.name for path in seeds[0].iterdir()}


@pytest.mark.parametrize("target", RUNS)
def test_mutations(seeds, target):
    if target == "v8":
        need_known_node()
    inputs = sorted((seeds[0] / target).iterdir())
    assert accepted(seeds, target, RUNS[target], inputs) >= RUNS[target] / 10


def test_periods_that_add_up_to_more_than_64_bits_give_no_share_above_the_whole():
    made_up.write("sonde.data", [made_up.sample(0, ["a"], period=2**64 - 1),
                                 made_up.sample(1, ["b"], period=2)])
    assert max(map(float, re.findall(r"([\d.]+)%", sonde("report").stdout))) == 100
    picture = sonde("export", "--format", "svg", "--weight", "period").stdout
    whole, *boxes = map(float, re.findall(r' width="([\d.]+)"', picture))
    assert boxes and max(boxes) <= whole
