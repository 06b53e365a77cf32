"""Stacks that outgrow the kernel's copy never get a caller that they did not have."""

import re
from pathlib import Path

import pytest

from recording import callers, record
from perf_files import perf_record
from support import compile_program, read_samples


@pytest.fixture(scope="module")
def two_callers(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("deep") / "two_callers", "two_callers.c")


def under(samples, leaf):
    found = [sample for sample in samples if leaf in callers(sample)]
    assert found
    return found


@pytest.mark.parametrize("plan", [
    "recursion none 100 1000 1000 0.6",
    "recursion none 100 400000 400000 0.8",
    "recursion turn 100 20000 20000 0.6",
    "frame none 100 20000 20000 0.6",
    # Only A is ever seen whole in a sample, and it runs before and after each turn of B.
    "recursion none 50 40000 40000 0.6",
    "recursion caller 50 40000 5000 0.6",
    "recursion stop 100 300000 60000 0.7",
])
def test_two_callers_at_one_stack_pointer_are_never_confused(two_callers, plan):
    samples = record(two_callers, *plan.split())
    for leaf, stranger in ("spin_a", "caller_b"), ("spin_b", "caller_a"):
        for sample in under(samples, leaf):
            assert stranger not in callers(sample)
    assert "copy_ended" in {sample["stop"] for sample in under(samples, "spin_b")}


def test_a_second_caller_counts_though_it_has_no_unwind_tables():
    text = compile_program("whole.s", "-S", "two_callers.c").read_text()
    body = re.search(r"^caller_b:.*?\.cfi_endproc", text, re.DOTALL | re.MULTILINE)[0]
    Path("bare.s").write_text(text.replace(body, re.sub(r"\.cfi_.*", "", body)))
    program = compile_program("bare", Path("bare.s").absolute())
    samples = record(program, "recursion", "none", 100, 40000, 40000, 0.6)
    assert {sample["stop"] for sample in under(samples, "spin_b")} == {"copy_ended"}


@pytest.mark.parametrize("options", [[], ["--config", "config"]])
def test_joining_can_be_turned_off(two_callers, options):
    Path("config").write_text("""data_sources { config { name: "linux.perf" perf_event_config {
        timebase { frequency: 1000 } callstack_sampling {} ring_buffer_pages: 1024 } } }""")
    samples = record(two_callers, "recursion", "none", 100, 500_000, 0, 0.4,
                     options=["--no-join", *options])
    assert {sample["stop"] for sample in under(samples, "spin_a")} == {"copy_ended"}


def test_a_file_of_perf_has_no_live_stack_to_check_against(two_callers):
    perf_record("perf.data", "-e", "cpu-clock:u", "-F", "299", "--call-graph", "dwarf,65528",
                "--", two_callers, "recursion", "none", 50, 20000, 20000, 0.2)
    samples = under(read_samples("perf.data"), "spin_b")
    assert {sample["stop"] for sample in samples} == {"copy_ended"}
