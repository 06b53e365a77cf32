"""The libraries that run inside a program leave it unharmed, sampled or not."""

import platform

import pytest

from reach_support import modules, reached
from support import compile_program, read_samples, run, sonde, user_symbols

SANDBOX = "seccomp"
# For the sampler and for libsonde-reach: whether work() is sampled, or the word that says why not.
HAZARDS = {
    "small_altstack": (True, True),
    "stale_altstack": (True, True),
    "stale_altstack_for_sigurg": ("sigaltstack", False),
    "handler_on_small_altstack": (True, True),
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


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the system call is x86-64 assembly")
def test_an_ordinary_sample_makes_no_system_call(hazards):
    run(hazards, "filter_without_libc")
    sonde("record", "--engine", "signal", hazards, "filter_without_libc")
    assert "work_quietly" in sampled_functions()
