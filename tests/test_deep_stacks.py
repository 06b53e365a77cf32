"""Stacks that outgrow the kernel's copy get their own outer frames, or none."""

import platform
from pathlib import Path

import pytest

import guest
from perf_files import perf_record
from recording import callers, ordinary_user, record
from support import BUILD, IS_ROOT, compile_program, need, read_samples, run, sonde_json

needs_ebpf = pytest.mark.skipif(not IS_ROOT, reason="eBPF needs root")
needs_watchpoints = pytest.mark.skipif(platform.machine() != "x86_64",
                                       reason="watchpoints are used on x86-64 only")
OWN_STACK_WAYS = ["return", "frame", "jump", "throw", "signal", "deep-signal", "thread", "fork"]


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("deep")
    compile_program(directory / "throwing", "-xc++", "-w", "deep_turns.c", compiler="g++")
    compile_program(directory / "turns", "deep_turns.c")
    return directory


def command(programs, way):
    return (programs / "throwing", "jump") if way == "throw" else (programs / "turns", way)


def spinning(samples):
    """The samples at the bottom of a turn, each of which is checked for the wrong caller."""
    found = []
    for sample in samples:
        names = callers(sample)
        for leaf, own, other in (("spin_a", "caller_a", "caller_b"),
                                 ("spin_b", "caller_b", "caller_a")):
            if leaf in names:
                assert other not in names
                assert sample["stop"] != "root" or own in names
                found.append(sample)
    assert found
    return found


def stops(samples):
    return {sample["stop"] for sample in spinning(samples)}


def record_as_user(program, *arguments, options=()):
    with ordinary_user(program) as (directory, as_user):
        run(directory / "sonde", "record", *options, "--", directory / program.name, *arguments,
            **as_user)
        return read_samples(directory / "sonde.data", "--no-inline")


@needs_ebpf
@pytest.mark.parametrize("way", OWN_STACK_WAYS)
def test_ebpf_completes_every_stack(programs, way):
    """The ring has room for all 50 samples, however late it is read. No watchpoint would last."""
    assert stops(record(*command(programs, way), 50, 1000)) == {"root"}


@needs_ebpf
def test_ebpf_steps_over_an_untouched_page_within_the_copy():
    program = compile_program("small", "-DDEEP_KB=30", "deep_turns.c")
    assert stops(record(program, "frame", 20, 1000)) == {"root"}
    assert stops(record(program, "frame", 20, 1000, options=["--no-join"])) == {"copy_ended"}


@needs_ebpf
def test_a_copy_whose_sample_is_lost_goes_to_no_other(programs):
    """A ring with room for one sample loses many, whose copies have been made."""
    samples = record(programs / "turns", "return", 400, 100, options=["-m", "32", "-F", "10000"])
    assert "root" in stops(samples)
    assert sonde_json("info")["lost"]


@pytest.mark.parametrize("arch", ["x86_64", "aarch64"])
def test_ebpf_on_debians_kernel(arch):
    turns = guest.compile_for(arch, "turns", "deep_turns.c")
    done = guest.run("for way in frame thread; do sonde record -e cpu-clock -F 99 -o /out/$way "
                     "-- ./turns $way 20 10000; done", arch=arch, files=[turns])
    for way in "frame", "thread":
        assert stops(read_samples(done.out / way)) == {"root"}


@needs_watchpoints
@pytest.mark.parametrize("way", OWN_STACK_WAYS)
def test_a_watchpoint_completes_a_long_turn_and_not_the_next(programs, way):
    """On a busy machine the recorder needs longer turns to get a watchpoint in."""
    assert any("root" in stops(record_as_user(*command(programs, way), 4, turn_us))
               for turn_us in (60_000, 400_000, 3_000_000))


@needs_watchpoints
@pytest.mark.parametrize("way", ["coroutine", "inner-coroutine"])
def test_a_watchpoint_proves_nothing_of_a_coroutine_that_changes_threads(programs, way):
    assert stops(record_as_user(programs / "turns", way, 4, 60_000)) == {"copy_ended"}


@needs_watchpoints
def test_a_thread_that_a_debugger_traces_gets_no_watchpoint(programs):
    need("strace")
    with ordinary_user(programs / "turns") as (directory, as_user):
        run("./sonde", "record", "--", "strace", "-e", "none", "./turns", "return", 1, 400_000,
            **as_user)
        assert stops(read_samples(directory / "sonde.data")) == {"copy_ended"}


def test_an_ordinary_user_is_sent_to_the_signal_engine(programs):
    with ordinary_user(programs / "turns", BUILD / "libsonde-sampler.so") as (directory, as_user):
        command = "./turns", "return", 100, 1000
        assert "--engine signal" in run("./sonde", "record", *command, **as_user).stderr
        run("./sonde", "record", "--engine", "signal", *command, **as_user)
        assert stops(read_samples(directory / "sonde.data")) == {"root"}


@pytest.mark.parametrize("way", ["frame", "thread", "fork"])
def test_the_signal_engine_completes_every_stack(programs, way):
    samples = record(*command(programs, way), 10, 15_000, options=["--engine", "signal"])
    assert stops(samples) == {"root"}


@pytest.mark.parametrize("options", [["--no-join"], ["--no-join", "--config", "config"],
                                     ["--no-callchain-joiner", "--engine", "signal"]])
def test_it_can_be_turned_off(programs, options):
    Path("config").write_text("""data_sources { config { name: "linux.perf" perf_event_config {
        timebase { frequency: 1000 } callstack_sampling {} ring_buffer_pages: 1024 } } }""")
    samples = record(programs / "turns", "return", 1, 200_000, options=options)
    assert stops(samples) == {"copy_ended"}


def test_a_file_of_perf_has_no_proof(programs):
    perf_record("perf.data", "-e", "cpu-clock:u", "-F", "299", "--call-graph", "dwarf,65528",
                "--", programs / "turns", "return", 1, 100_000)
    assert stops(read_samples("perf.data")) == {"copy_ended"}
