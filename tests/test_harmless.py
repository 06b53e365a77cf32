"""The libraries that run inside a program leave it unharmed, sampled or not."""

import platform
import shutil

import pytest

from reach_support import modules, reached
from support import (PROGRAMS, compile_program, need, read_samples, run, sonde, sonde_json,
                     user_symbols)

needs_x86_64 = pytest.mark.skipif(platform.machine() != "x86_64", reason="it is x86-64 assembly")
SANDBOX = "seccomp"
# For the sampler and for libsonde-reach: whether work() is sampled, or the word that says why not.
HAZARDS = {
    "small_altstack": (True, True),
    "stale_altstack": (True, True),
    "stale_altstack_for_sigurg": ("sigaltstack", False),
    "handler_on_small_altstack": (True, True),
    "small_coroutine": ("too small for a signal", "too small for a signal"),
    "sees_no_altstack": (True, True),
    "stale_altstack_by_number": (True, True),
    "resets_in_old_ways": (True, False),
    "filter_by_prctl": (SANDBOX, SANDBOX),
    "filter_on_all_threads": (SANDBOX, SANDBOX),
    "strict_mode": (SANDBOX, SANDBOX),
    "filter_then_exec": (SANDBOX, SANDBOX),
    "harmless_filter_then_exec": (True, True),
    "waits_for_signals": (False, False),
    "reads_signalfd": ("waiting for SIGURG", "signalfd"),
    "reads_signalfd_without_libc_mask": ("waiting for SIGURG", "signalfd"),
    "lets_signals_in": (True, False),
    "blocks_its_own_sigurg": (True, False),
    "hands_on_sigurg": (True, False),
}


@pytest.fixture(scope="module")
def hazards(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("hazards") / "hazards", "-Wl,-z,now",
                           "hazards.c")


def sampled_functions():
    return {name for sample in read_samples("sonde.data") for name in user_symbols(sample)}


@pytest.mark.parametrize("name", HAZARDS)
def test_signal_engine(hazards, name):
    said = sonde("record", "--engine", "signal", hazards, name).stderr
    expected = HAZARDS[name][0]
    if expected is True:
        assert "work" in sampled_functions()
    elif expected:
        assert expected in said


@pytest.mark.parametrize("name", HAZARDS)
def test_reach(hazards, name):
    said = sonde("reach", "record", "--interval", "1", hazards, name).stderr
    expected = HAZARDS[name][1]
    if expected is True:
        assert "work" in reached(modules("sonde.reach")["hazards"])
    elif expected:
        assert expected in said


@pytest.mark.parametrize("name", ["only_on_altstack", "only_in_blocking_handler"])
def test_time_in_a_handler_is_not_charged_to_the_interrupted_code(hazards, name):
    sonde("record", "--engine", "signal", hazards, name)
    assert sum(sample["period"] for sample in read_samples("sonde.data")) < 30e6
    spot, = (spot for spot in sonde_json("info")["blind"] if spot["kind"] == "unsampled_time")
    assert spot["share"] > 70 and "in a signal handler" in spot["remedy"]


def test_a_brief_handler_costs_no_late_sample(hazards):
    assert "signal handler" not in sonde("record", "--engine", "signal", hazards,
                                         "keeps_its_handlers").stderr
    assert any("mmap" in name for name in sampled_functions() if name)


def test_a_sandbox_is_the_only_reason_given(hazards):
    said = sonde("record", "--engine", "signal", "-F", 1, hazards, "filter_at_once").stderr
    assert SANDBOX in sonde_json("info")["why_empty"]
    assert "raise -F" not in said and "static" not in said


@pytest.mark.parametrize("command", [("record", "--engine", "signal"), ("reach", "record")])
@pytest.mark.parametrize("name, status", [("SYS", 159), ("SEGV", 139), ("TERM", 143)])
def test_the_library_owns_up_to_deaths_that_it_can_cause(command, name, status):
    said = sonde(*command, "sh", "-c", f"ulimit -c 0; kill -{name} $$", status=status).stderr
    assert ("library may be the cause" in said) == (name != "TERM")


@needs_x86_64
@pytest.mark.parametrize("name", ["filter_without_libc", "filter_without_libc_in_child"])
def test_an_ordinary_sample_makes_no_system_call(hazards, name):
    run(hazards, name)
    sonde("record", "--engine", "signal", hazards, name)
    last = read_samples("sonde.data")[-3:]
    assert any(user_symbols(sample)[0] == "work_quietly" and sample["stop"] == "root" and
               "calibrate" not in user_symbols(sample) for sample in last)


@needs_x86_64
def test_a_sample_needs_no_room_on_the_stack(hazards):
    sonde("record", "--engine", "signal", hazards, "switches_stacks_by_hand")
    assert len({sample["tid"] for sample in read_samples("sonde.data")
                if user_symbols(sample)[0] == "work_quietly"}) == 2
    sonde("reach", "record", "--interval", "1", hazards, "switches_stacks_by_hand")
    assert "work_quietly" in reached(modules("sonde.reach")["hazards"])


@pytest.mark.parametrize("command", [("record", "--engine", "signal"), ("reach", "record")])
def test_ocaml_fibers(command):
    need("ocamlopt")
    if run("ocamlopt", "-version").stdout < "5":
        pytest.skip("fibers came with OCaml 5")
    run("ocamlopt", "-o", "fibers", shutil.copy(PROGRAMS / "fibers.ml", "."))
    assert sonde(*command, "./fibers").stdout == "40590000"
    seen = sampled_functions() if "signal" in command else reached(modules("sonde.reach")["fibers"])
    assert any("fibonacci" in name for name in seen if name)
