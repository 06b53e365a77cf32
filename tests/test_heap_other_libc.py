"""Programs for musl, which cannot load a library that was built for glibc."""

import shutil
from pathlib import Path

import pytest
from heap_support import FAMILY, MB, own_bytes, record_heap, rows, thrice
from support import BUILD, ROOT, compile_program, need, run, sonde


@pytest.fixture(scope="module")
def kernel_headers():
    """musl-gcc has none of its own."""
    need("musl-gcc")
    triplet = run("gcc", "-dumpmachine").stdout.strip()
    return ["-idirafter/usr/include", f"-idirafter/usr/include/{triplet}"]


@pytest.fixture(scope="module")
def for_musl(tmp_path_factory, kernel_headers):
    return compile_program(tmp_path_factory.mktemp("musl") / "allocations", "allocations.c",
                           *kernel_headers, compiler="musl-gcc")


def test_a_command_or_its_interpreter_is_refused_before_it_runs(for_musl):
    Path("script").write_text(f"#! {for_musl} killed\n")
    Path("script").chmod(0o755)
    for command in ("record", "--heap", for_musl), ("record", "--heap", "./script"), (
            "preload", for_musl):
        errors = sonde(*command, "killed", status=1).stderr
        assert "another C library (/lib/ld-musl" in errors and "--heap-library" in errors
    assert not Path("sonde.data").exists()


def test_a_child_runs_without_the_library_and_is_told_of(allocations, for_musl):
    script = f"{for_musl} phases && {allocations} exec {for_musl}"
    for command in (("preload",), ("record", "-q", "--engine", "signal"), ("record", "--heap")):
        assert "libsonde" not in sonde(*command, "sh", "-c", script).stderr
    line = sonde("report").stdout.splitlines()[1]
    assert "2 processes was not seen" in line and "another C library" in line


def test_a_library_that_was_built_for_it(allocations, for_musl, kernel_headers):
    run("cmake", "-S", ROOT, "-B", "musl", "-G", "Ninja", "-DSONDE_LIBRARIES_ONLY=ON",
        "-DCMAKE_C_COMPILER=musl-gcc", "-DCMAKE_BUILD_TYPE=Plain", "-DSONDE_WERROR=ON",
        f"-DCMAKE_C_FLAGS={' '.join(kernel_headers)}")
    run("ninja", "-C", "musl", "-j1", "sonde-heap")
    named = ("--heap-library", "musl/libsonde-heap.so")
    record_heap(for_musl, "family", options=named)
    assert own_bytes("alloc") == {**thrice(FAMILY), "outgrown": 30, "not_moved": 500}
    assert rows("alloc")["main"]["total_period"] == sum(own_bytes("alloc").values())
    assert own_bytes("live") == {**FAMILY, "not_moved": 500}
    record_heap(for_musl, "children", options=named)
    assert own_bytes("live") == {"in_parent": MB, "in_child": 2 * MB, "late": 5 * MB}
    assert "another C library" in record_heap(allocations, "none", options=named, status=1).stderr


def test_a_named_file_must_be_the_library(for_musl):
    shutil.copy(BUILD / "libsonde-heap.so", "mine.so")
    for path, reason in [("absent.so", "cannot open"), ("mine.so", "must start with"),
                         (BUILD / "libsonde-sampler.so", "is not the heap's library"),
                         (BUILD / "libsonde-heap.so", "another C library")]:
        errors = record_heap(for_musl, "none", options=("--heap-library", path), status=1).stderr
        assert reason in errors
