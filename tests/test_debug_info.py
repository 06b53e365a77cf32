"""Inlined frames, files and lines, from DWARF in each form in which toolchains leave it."""

import random
import re
import shutil
import struct
from pathlib import Path

import pytest

from support import PROGRAMS, SONDE, compile_program, need, read_samples, run, sonde
from symbol_support import CHAIN, chains, probe, probe_function, read_chains


def assert_agrees_with_llvm(binary, reference=None, count=2000):
    """Returns the deepest chain. `reference` is the same code with plainer debug information."""
    need("llvm-symbolizer")
    binary, reference = Path(binary), Path(reference or binary)
    addresses = probe.draw_addresses(reference, count)
    ours = probe.ask_sonde(SONDE, probe.write_probe(Path("probe.data"), binary, addresses))
    wrong = probe.differences(reference, ours, probe.ask_llvm(reference, addresses))
    assert len(wrong) <= count * 0.005, wrong[:3]
    return max(map(len, ours))


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_cpp_agrees_with_llvm_symbolizer(compiler):
    flags = ["-g", "-ffunction-sections", "names.cc"]
    second = compile_program(Path("second.o").resolve(), "-c", "-DSECOND", *flags,
                             compiler=compiler)
    program = compile_program(Path("names").resolve(), *flags, second, "-Wl,--gc-sections",
                              compiler=compiler)
    assert assert_agrees_with_llvm(program) > 5
    samples = read_samples(probe_function(program, "_ZN4shop5ShelfIiE5stock"))
    assert {chain[-1] for chain in chains(samples)} == {"shop::Shelf<int>::stock(int const&)"}
    assert any("std::map<int" in name for chain in chains(samples) for name in chain)

    need("dwz")
    if compiler == "g++":
        shutil.copy(program, "plain")
        shutil.copy(program, "twin")
        run("dwz", "-m", "shared.debug", "-r", program, "twin")
        assert ".gnu_debugaltlink" in run("readelf", "-SW", program).stdout
        assert_agrees_with_llvm(program, "plain")


def build(*flags, compiler="gcc", name="inlined"):
    """In the current directory, so that .dwo files land there."""
    need(compiler)
    run(compiler, "-O2", "-g", *flags, "-c", PROGRAMS / "inlined.c", "-o", f"{name}.o")
    run(compiler, *flags, f"{name}.o", "-o", name)
    return Path(name).resolve()


def assert_finds_the_loop(program):
    source = PROGRAMS / "inlined.c"
    lines = source.read_text().splitlines()
    places = [(name, str(source), 1 + next(i for i, line in enumerate(lines) if text in line))
              for name, text in zip(CHAIN, ["sink = sink", "innermost(i);", "  middle();"])]
    assert places in probe.ask_sonde(SONDE, probe_function(program))


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", "-gdwarf-2"), ("gcc", "-gdwarf-4 -no-pie"), ("gcc", "-gdwarf64"), ("gcc", "-flto"),
    ("gcc", "-gz=zlib"), ("gcc", "-gz=zlib-gnu"), ("gcc", "-Wl,--compress-debug-sections=zstd"),
    ("gcc", "-gsplit-dwarf"), ("gcc", "-gsplit-dwarf -gdwarf-4"), ("clang", "-gdwarf-4"),
    ("clang", "-gsplit-dwarf"), ("clang", "-gsplit-dwarf -gdwarf-4"),
    ("clang", "-gline-tables-only"), ("i686-linux-gnu-gcc", "-gz"),
    ("aarch64-linux-gnu-gcc", "-g"), ("arm-linux-gnueabihf-gcc", "-marm")])
def test_forms_of_dwarf(compiler, flags):
    assert_finds_the_loop(build(*flags.split(), compiler=compiler))


@pytest.mark.parametrize("version", [4, 5])
def test_package_of_split_units(version):
    need("llvm-dwp")
    flags = ["-gsplit-dwarf", f"-gdwarf-{version}"]
    build(*flags, "-O0", compiler="clang", name="other")
    program = build(*flags, compiler="clang")
    run("llvm-dwp", "other.dwo", "inlined.dwo", "-o", "inlined.dwp")
    Path("inlined.dwo").unlink()
    assert_finds_the_loop(program)


def test_split_unit_of_another_build_is_not_used():
    build("-gsplit-dwarf", "-O1", name="other")
    program = build("-gsplit-dwarf")
    Path("other.dwo").rename("inlined.dwo")
    assert read_chains(probe_function(program)) == [["hidden"]]


def test_no_inline_gives_the_line_of_the_outer_function():
    recording = probe_function(build())
    outermost = [frames[-1:] for frames in probe.ask_sonde(SONDE, recording)]
    assert probe.ask_sonde(SONDE, recording, "--no-inline") == outermost


@pytest.mark.parametrize("flags", ["-gdwarf-5", "-gdwarf-4", "-gz"])
def test_damaged_files_do_no_harm(flags):
    program = build(flags)
    recording, whole = probe_function(program), program.read_bytes()
    sections = re.findall(r"\.(?:debug_\w+|symtab|rela\S+) +\S+ +\S+ (\S+) (\S+)",
                          run("readelf", "-SW", program).stdout)
    headers = struct.unpack_from("<Q", whole, 40)[0]
    parts = [(int(at, 16), int(size, 16)) for at, size in sections]
    parts.append((headers, len(whole) - headers))
    chance, outputs = random.Random(1), set()
    for _ in range(40):
        damaged = bytearray(whole)
        for at, size in chance.choices(parts, k=4):
            damaged[at + chance.randrange(size)] = chance.choice([0, 255, chance.randrange(256)])
        program.write_bytes(damaged)
        outputs.add(sonde("script", "--json", "-i", recording).stdout)
    assert len(outputs) > 3


@pytest.mark.parametrize("mangling", [[], ["-Csymbol-mangling-version=v0"]])
def test_rust(mangling):
    need("rustc")
    run("rustc", "-O", "-g", *mangling, PROGRAMS / "names.rs", "-o", "names")
    sonde("record", "--", "./names")
    found = [chain for chain in read_chains("sonde.data") if "Summer" in (chain[-1] or "")]
    assert any("names::mix" in chain for chain in found)
    assert all(re.fullmatch(r"<names::Summer<(T|u32)> as names::Work>::work", chain[-1])
               for chain in found)
    if not mangling:
        assert_agrees_with_llvm("names")
