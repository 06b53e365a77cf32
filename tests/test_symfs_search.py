"""What --symfs finds beyond the paths that were mapped."""

import shutil
from pathlib import Path

import pytest

from perf_files import perf_record
from support import compile_program, read_samples, run, sonde, user_symbols
from symbol_support import CHAIN, probe_function, read_chains


@pytest.mark.parametrize("kept", ["unstripped", "debug file"])
def test_a_build_is_found_deeper_and_under_another_name(kept):
    app = compile_program("app", "-g", "inlined.c", "-DSTEP=3")
    recording = probe_function(app)
    deep = Path("out/obj/arm64")
    deep.mkdir(parents=True)
    (deep / "circle").symlink_to("..")
    compile_program("out/obj/app", "-g", "inlined.c", "-DSTEP=5")
    if kept == "unstripped":
        app.rename(deep / "renamed.sym")
    else:
        run("objcopy", "--only-keep-debug", app, deep / "renamed.sym")
        run("strip", app)
    assert read_chains(recording) == [[None]]
    assert CHAIN in read_chains(recording, "--symfs", "out")
    (deep / "renamed.sym").unlink()
    assert read_chains(recording, "--symfs", "out") == [[None]]


def test_without_build_ids_a_binary_is_found_by_name_and_advice_fits():
    Path("target").mkdir()
    Path("flat").mkdir()
    Path("app.c").write_text("""
        __attribute__((noinline)) void work(void) { for (volatile int i = 0; i < 2e8; i++); }
        int main(void) { work(); return 0; }""")
    app = compile_program("target/app", Path("app.c").absolute())
    perf_record("perf.data", "-N", "-B", "-e", "cpu-clock:u", "--call-graph", "dwarf,4096", app)
    shutil.move(app, "elsewhere")

    def advice(*options):
        done = sonde("info", "-i", "perf.data", *options)
        return done.stdout + done.stderr
    assert "pass --symfs" in advice()
    assert "the symfs lacks" in advice("--symfs", "flat")
    assert "--symfs" not in advice("--symfs", "flat")
    shutil.move("elsewhere", "flat/app")
    assert ["work", "main"] in [user_symbols(sample)[:2]
                                for sample in read_samples("perf.data", "--symfs", "flat")]
