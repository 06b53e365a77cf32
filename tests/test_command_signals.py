"""The command's signals are its own, and Sonde can always be stopped."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest
from configs import wait_for
from endings import is_running
from remote_support import HERE, loopback
from support import SONDE, TIMEOUT, compile_program, run, sonde_json

LAUNCHERS = ["record", "record --engine signal", "stat", "top --stdio", "reach record",
             "reach record --exact", f"record --remote {HERE}"]
SLEEPER = ["sh", "-c", "echo $$ >pid.new; mv pid.new pid; exec sleep 300"]


@pytest.fixture(scope="module")
def listener(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("listener") / "listener", "group_signals.c")


@contextlib.contextmanager
def in_own_group(*words, **options):
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL,
               "stderr": subprocess.PIPE, **options}
    with subprocess.Popen([SONDE, *map(str, words)], start_new_session=True, text=True,
                          **options) as child:
        try:
            yield child
        finally:
            if child.poll() is None:
                os.killpg(child.pid, signal.SIGKILL)


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_signals_to_the_group_are_the_commands(listener, launcher):
    numbers = [int(number) for number in (signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2,
                                          signal.SIGALRM, signal.SIGABRT, signal.SIGRTMIN + 3)]
    with in_own_group(*launcher.split(), "--", listener, *numbers, env=loopback()) as child:
        assert "ready\n" in child.stderr
        for number in numbers:
            os.killpg(child.pid, number)
            assert f"got {number}\n" in child.stderr
        assert child.wait(TIMEOUT) == 7


def test_a_command_that_a_group_signal_ends_leaves_a_whole_recording():
    with in_own_group("record", "--", *SLEEPER) as child:
        wait_for(Path("pid").exists)
        os.killpg(child.pid, signal.SIGUSR1)
        assert child.wait(TIMEOUT) == 128 + signal.SIGUSR1
    assert not sonde_json("info")["interrupted"]


@pytest.mark.parametrize("launcher", [*LAUNCHERS, "record --repeat 2"])
def test_the_callers_mask_and_ignored_signals_are_inherited(launcher):
    def prepare():
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR2, signal.SIGTERM, signal.SIGRTMAX})
        for number in signal.SIGCHLD, signal.SIGINT, signal.SIGUSR1, signal.SIGPIPE:
            signal.signal(number, signal.SIG_IGN)

    def signals(*before):
        done = run(*before, "sed", "-nE", "/^Sig(Blk|Ign)/p", "/proc/self/status", env=environment,
                   preexec_fn=prepare)
        return {line for line in done.stdout.splitlines() if line.startswith("Sig")}

    environment = loopback()
    expected = signals()
    assert len(expected) == 2 and signals(SONDE, *launcher.split(), "--") == expected


def blocks_terminate(pid):
    mask = Path(f"/proc/{pid}/status").read_text().split("SigBlk:")[1].split()[0]
    return int(mask, 16) >> (signal.SIGTERM - 1) & 1


@contextlib.contextmanager
def full_pipe():
    """Its ends, and the number of bytes that fill it."""
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    size = os.write(writing, bytes(1 << 21))
    os.set_blocking(writing, True)
    with open(reading, "rb") as reader, open(writing, "wb") as writer:
        yield reader, writer, size


@pytest.mark.parametrize("where, pid_file", [([], "pid"), (["--remote", HERE], "far/pid")])
def test_a_signal_stops_a_recorder_whose_pipe_is_full(where, pid_file):
    with full_pipe() as (_, writer, _):
        with in_own_group("record", *where, "-o", "-", "--", *SLEEPER, stdout=writer,
                          env=loopback()) as child:
            wait_for(Path(pid_file).exists)
            child.terminate()
            assert child.wait(TIMEOUT) == 1 and "waiting for its reader" in child.stderr.read()
    wait_for(lambda: not is_running(int(Path(pid_file).read_text())))


@pytest.mark.parametrize("launcher", ["record", "stat -I 10", "top --stdio"])
def test_a_signal_stops_sonde_while_nobody_reads_its_text(launcher):
    with full_pipe() as (_, writer, _):
        with in_own_group(*launcher.split(), "--", *SLEEPER, stdout=writer,
                          stderr=writer) as child:
            # A warning can come before the command.
            wait_for(lambda: blocks_terminate(child.pid))
            child.terminate()
            assert child.wait(TIMEOUT) == 0


def has_children(pid):
    for status in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):
            if f"PPid:\t{pid}\n".encode() in status.read_bytes():
                return True
    return False


def test_duration_ends_the_command_while_the_pipe_is_full():
    with full_pipe() as (reader, writer, size):
        with in_own_group("record", "--duration", "0.1", "--ready-file", "ready", "-o", "-", "--",
                          "sleep", "300", stdout=writer) as child:
            writer.close()
            wait_for(Path("ready").exists)
            wait_for(lambda: not has_children(child.pid))
            Path("sonde.data").write_bytes(reader.read()[size:])
            assert child.wait(TIMEOUT) == 0
    assert not sonde_json("info")["interrupted"]


def test_a_signal_stops_a_recorder_whose_fifo_has_no_reader():
    os.mkfifo("fifo")
    with in_own_group("record", "-o", "fifo", "--", "touch", "ran") as child:
        wait_for(lambda: blocks_terminate(child.pid))
        child.terminate()
        assert child.wait(TIMEOUT) == 1 and "had a reader" in child.stderr.read()
    assert not Path("ran").exists()
