"""Which code is behind a mapping."""

import pytest

from attaching import started
from recording import assert_stacks, callers, record, with_leaf
from support import compile_program, need, read_samples, sonde


@pytest.fixture(scope="module")
def mover(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("moved") / "moved_text", "moved_text.c")


def record_moved_text(mover, copy, how):
    if how == "launched":
        return record(mover, copy, how)
    with started(mover, copy, how) as child:
        for _ in range(20):
            sonde("record", "-p", child.pid, "--duration", "0.15")
            samples = read_samples("sonde.data", "--no-inline")
            if len(samples) > 20:
                break
    return samples


@pytest.mark.parametrize("how", ["launched", "attached"])
def test_moved_text_keeps_names_and_stacks(mover, how):
    samples = record_moved_text(mover, "same", how)
    assert_stacks(with_leaf(samples, "leaf"), ["leaf", "middle", "main"])


@pytest.mark.parametrize("how", ["launched", "attached"])
def test_other_bytes_in_the_place_of_text_get_no_names(mover, how):
    samples = record_moved_text(mover, "changed", how)
    assert sum(sample["frames"][0]["module"] == "//anon" for sample in samples) > 10
    assert not any("leaf" in callers(sample) for sample in samples)


@pytest.mark.parametrize("kind", ["-no-pie", "-pie"])
def test_two_code_segments_in_one_page_of_the_file(kind):
    need("ld.lld")
    program = compile_program("two", "two_segments.c", kind, "-fuse-ld=lld",
                              "-Wl,--section-start=.far=0x5003000")
    assert_stacks(with_leaf(record(program), "near_leaf"), ["near_leaf", "far_caller", "main"])
