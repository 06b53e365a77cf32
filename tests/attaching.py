"""Recording programs that already run."""

import os
import signal
import subprocess
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest

from configs import wait_for
from recording import callers
from remote_support import wait_until
from support import IS_ROOT, SONDE, TIMEOUT, sonde

# Each page fault is a sample, so that what a recording should hold is known exactly.
EVERY_FAULT = ["-e", "page-faults:u", "-c", "1", "--call-graph", "dwarf,2048", "-m", "4M"]
CROWD_PAGES = 5


@contextmanager
def running(*command, **options):
    """A child with pipes, which is ended with the block."""
    pipe = subprocess.PIPE
    with subprocess.Popen([str(word) for word in command], stdin=pipe, stdout=pipe, stderr=pipe,
                          text=True, **options) as child:
        try:
            yield child
        finally:
            child.kill()


@contextmanager
def started(*command, **options):
    """The same, once it has printed its first line."""
    with running(*command, **options) as child:
        assert child.stdout.readline(), child.stderr.read()
        yield child


@contextmanager
def stopped(child):
    """All its threads stand still within the block."""
    child.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, child.pid, os.WSTOPPED)
    try:
        yield
    finally:
        child.send_signal(signal.SIGCONT)


@contextmanager
def launched(*command, output="sonde.data", **options):
    """A recorder whose command has printed its first line. The file gets its name after that."""
    with started(*command, **options) as child:
        wait_for(Path(output).exists)
        yield child


def recorder(*options, program=SONDE, **popen_options):
    return started(program, "record", "--ready-fd", "1", *options, **popen_options)


def finish(child):
    """Close its input and wait. Returns what it printed."""
    output, errors = child.communicate(timeout=TIMEOUT)
    assert child.returncode == 0, errors
    return output


def wait_for_frames(text, count=1):
    """Until the recording that is being written has so many lines with this text."""
    read_size = 0

    def has_them():
        nonlocal read_size
        size = os.path.getsize("sonde.data") if os.path.exists("sonde.data") else 0
        has_grown, read_size = size != read_size, size
        return has_grown and sonde("script", status=None).stdout.count(text) >= count

    wait_until(has_them, text)


def touches(samples):
    """The page faults in the test programs' `touch`, by thread."""
    return Counter(sample["tid"] for sample in samples if callers(sample)[:1] == ["touch"])


def need_kernel_samples():
    if not IS_ROOT and int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 1:
        pytest.skip("samples in the kernel need root, or perf_event_paranoid at 1")


def threads_of(pid):
    return sorted(map(int, os.listdir(f"/proc/{pid}/task")))
