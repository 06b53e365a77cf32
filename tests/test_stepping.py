"""The unwinder at every instruction of a program, against the calls that it really made."""

import json
import platform

import pytest
from support import BUILD, compile_program, run

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="steps x86-64 programs")

NO_TABLES = "-fno-asynchronous-unwind-tables"


def step(how, *command):
    """Counts of stacks by their end, after checking that none was wrong. Also the cut places."""
    done = run(BUILD / "tools" / "stepper", how, *command,
               env={"ASAN_OPTIONS": "detect_leaks=0"})
    result = json.loads(done.stdout)
    assert result["wrong"] == 0, [line for line in done.stderr.splitlines() if "wrong" in line]
    assert result["disagreements"] == 0, "the fast path differs from the complete one"
    return {stop: count for stop, count in result["stops"].items() if count}, done.stderr


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", "-fuse-ld=bfd"),
    ("gcc", "-fuse-ld=gold"),
    ("gcc", "-fuse-ld=lld"),
    ("gcc", "-fuse-ld=mold"),
    ("gcc", "-no-pie -fno-pie -fuse-ld=lld"),
    ("gcc", "-no-pie -fno-pie -s"),
    ("gcc", "-static"),
    ("gcc", "-static-pie -s"),
    ("gcc", "-fcf-protection -Wl,-z,ibtplt"),
    ("gcc", "-fcf-protection -fuse-ld=lld -Wl,-z,force-ibt"),
    ("gcc", f"-g {NO_TABLES}"),
    ("gcc", f"-g -gz {NO_TABLES}"),
    ("gcc", "-Os"),
    ("clang", "-fuse-ld=lld -s"),
])
def test_every_instruction_has_its_whole_stack(compiler, flags):
    """Through PLT stubs, lazy binding, the vDSO, nested handlers, alloca and realigned frames."""
    program = compile_program("awkward", "awkward.c", "-Wl,-z,lazy", *flags.split(),
                              compiler=compiler)
    stops, cuts = step("marked", program, "marked")
    assert list(stops) == ["root"], cuts
    assert stops["root"] > 500


@pytest.mark.parametrize("binding", ["lazy", "now"])
def test_retpoline_stubs(binding):
    """Only the return of their thunk, whose return address is overwritten by then, ends a stack."""
    program = compile_program("awkward", "awkward.c", "-fuse-ld=lld",
                              f"-Wl,-z,retpolineplt,-z,{binding}")
    stops, cuts = step("marked", program, "marked")
    assert set(stops) == {"root", "no_unwind_info"} and len(cuts.splitlines()) == 1, cuts


def test_from_the_first_instruction_of_the_loader():
    stops, cuts = step("all", compile_program("awkward", "awkward.c"))
    assert stops["root"] > 50000
    # The C runtime's _init, frame_dummy and the like have no tables.
    assert list(stops) == ["root"], cuts


def test_openssl_assembly():
    stops, cuts = step("marked", compile_program("crypto", "crypto.c", "-lcrypto"))
    assert stops["root"] > 0.97 * sum(stops.values()), cuts


@pytest.mark.parametrize("strip", [[], ["-s"]])
def test_frame_pointers_serve_where_there_are_no_tables(strip):
    program = compile_program("awkward", "awkward.c", NO_TABLES, "-fno-omit-frame-pointer",
                              "-static", *strip)
    stops, _ = step("marked", program, "marked")
    assert stops["root"] > 0.9 * sum(stops.values())


def test_a_libc_without_tables():
    """As Alpine ships musl: stripped, and with no tables for its C or its assembly."""
    program = compile_program("awkward", "awkward.c", "-static", "-s", "-Os", compiler="musl-gcc")
    stops, cuts = step("all", program)
    assert set(stops) <= {"root", "no_unwind_info"}
    assert stops["root"] > 0.99 * sum(stops.values()), cuts


@pytest.mark.parametrize("compiler, flags", [("gcc", "-Os"), ("clang", "-O2")])
def test_compiled_code_without_tables_or_frame_pointers(compiler, flags):
    program = compile_program("awkward", "awkward.c", NO_TABLES, "-s", flags, compiler=compiler)
    stops, cuts = step("marked", program, "marked")
    assert stops["root"] > 0.98 * sum(stops.values()), cuts


@pytest.mark.parametrize("strip", [[], ["-s"]])
def test_assembly_without_tables(strip):
    stops, cuts = step("marked", compile_program("kernels", "kernels.c", "kernels.S", *strip))
    assert list(stops) == ["root"], cuts
    assert stops["root"] > 200
