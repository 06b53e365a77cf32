"""Perfetto configs for the tests. Without a target they watch the whole machine: give one."""

import time
from pathlib import Path

from recording import callers
from support import TIMEOUT

FAULTS = ("timebase { counter: SW_PAGE_FAULTS period: 1 modifiers: EVENT_MODIFIER_COUNT_USERSPACE }"
          " ring_buffer_pages: 4096 ")
CLOCK = "timebase { frequency: 500 }"
STACKS = "callstack_sampling {}"
# A read of /proc can wait for a CPU on a loaded machine.
PATIENT = "remote_descriptor_timeout_ms: 100000"


def source(settings):
    return 'data_sources { config { name: "linux.perf" perf_event_config {\n' + settings + "\n}}}\n"


def config(*sources, path="test.cfg"):
    """Write a config with these sources' settings. Returns its path."""
    Path(path).write_text("".join(
        source(text if "descriptor_timeout" in text else f"{text} {PATIENT}") for text in sources))
    return path


def fault(batches, count):
    """Have a running programs/batches.c make page faults, and wait for them."""
    print(count, file=batches.stdin, flush=True)
    assert batches.stdout.readline() == "done\n"


def touched(samples):
    return [sample for sample in samples if callers(sample)[:2] == ["touch", "main"]]


def wait_for(condition):
    deadline = time.monotonic() + TIMEOUT
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result
