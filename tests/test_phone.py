"""What --remote does for Android alone, against the stand-in of phone.py."""

from pathlib import Path

import pytest
from configs import CLOCK, config
from phone import PHONE, phone, settings
from remote_support import HERE, loopback
from support import sonde

STAT = ("stat", "--remote", PHONE, "-e", "task-clock:u")


def test_a_config_arrives_through_a_pipe_however_long_it_is():
    """SELinux lets nothing else be opened again through /proc."""
    path = Path(config(CLOCK))
    path.write_text("# more than a pipe holds\n" * 20000 + path.read_text())
    look = r"stat -L -c %F $(tr '\0' '\n' </proc/$PPID/cmdline | sed -n '/^--config$/{n;p;q}')"
    done = sonde("record", "--remote", HERE, "--config", path, "sh", "-c", look, env=loopback())
    assert done.stdout == "fifo\n"
    assert " at 500 Hz" in sonde("info").stdout


@pytest.mark.parametrize("su", ["su.aosp", "su.magisk"])
def test_sudo_works_with_either_su(su):
    env = phone(su)
    assert sonde(*STAT, "id", "-u", env=env).stdout == "2000\n"
    assert sonde(*STAT, "--sudo", "id", "-u", env=env).stdout == "0\n"


@pytest.mark.parametrize("harden, paranoid", [("1", "3"), ("0", "1")])
def test_prepare_raises_the_locked_memory_and_puts_it_back(harden, paranoid):
    env = phone(harden=harden, perf_event_paranoid=paranoid)
    before = settings()
    done = sonde(*STAT, "--prepare", "cat", "/proc/sys/kernel/perf_event_paranoid",
                 "/proc/sys/kernel/perf_event_mlock_kb", env=env)
    assert done.stdout.split() == ["1", "32768"]
    assert settings() == before
