"""What --remote does for Android alone, against the stand-in of phone.py."""

import os
import signal
from pathlib import Path

import pytest
from configs import CLOCK, config
from phone import PHONE, phone, settings, start_process, started, zygote
from remote_support import (HERE, background, connections, finish, loopback, wait_for_file,
                            wait_until)
from support import compile_program, read_samples, sonde, sonde_json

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


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("app") / "app", "app_process.c")


def tell(pid, number, count):
    """Signal a process of the app, and wait until the app has done `count` batches in all."""
    wait_until(lambda: Path(f"ready-{pid}").exists(), "the app")
    os.kill(pid, number)
    wait_until(lambda: Path("batches").exists() and Path("batches").stat().st_size == count, "it")


def has_events(pid):
    """Whether the recording has met the process, which is asked to make a few faults."""
    os.kill(pid, signal.SIGWINCH)
    return any(sample["pid"] == pid for sample in read_samples("sonde.data"))


@pytest.mark.parametrize("uid", [2000, 0])
def test_an_app_is_started_and_each_later_process_counts_once(app, uid):
    with zygote([app], uid) as (env, package), background(
            "record", "--remote", PHONE, "--app", package, "-e", "page-faults:u", "-c", "1",
            "--call-graph", "dwarf,1024", "--ready-file", "ready", env=env) as child:
        wait_for_file("ready", child)
        wait_until(started, "the zygote's note")
        (first,) = started()
        tell(first, signal.SIGUSR2, 1)
        start_process(f"{package}s")
        start_process(f"{package}:service")
        wait_until(lambda: len(started()) == 3, "the zygote")
        _, stranger, service = started()
        wait_until(lambda: Path(f"ready-{service}").exists() and has_events(service), "events")
        tell(stranger, signal.SIGUSR1, 2)
        (forked,) = {int(path.name[6:]) for path in Path().glob("ready-*")} - set(started())
        tell(forked, signal.SIGUSR1, 3)
        os.kill(forked, signal.SIGKILL)
        os.kill(first, signal.SIGKILL)
        tell(service, signal.SIGUSR1, 4)
        os.kill(service, signal.SIGKILL)
        finish(child)
    faults = [sample["pid"] for sample in read_samples("sonde.data")
              if sample["frames"][0]["symbol"] == "make_batch"]
    assert (faults.count(service), faults.count(forked), faults.count(stranger)) == (50, 100, 0)
    assert sonde_json("info")["lost"] == 0
    assert Path("phone/data", package, ".sonde").exists() == bool(uid)


def test_an_app_that_sonde_does_not_start_is_awaited_or_explained(app):
    with zygote([app], 2000) as (env, package):
        words = (*STAT, "--app", package, "--duration", "0.01")
        with background(*words, "--no-start", env=env) as child:
            assert "waiting for" in child.stderr.readline()
            child.terminate()
            assert "stopped before" in finish(child, status=1)
        assert not started()
        Path("phone/activity").unlink()
        with background(*words, env=env) as child:
            assert "waiting for" in child.stderr.readline()
            assert "has no activity for the launcher" in child.stderr.readline()
            start_process(package)
            finish(child)
        Path("phone/data", package, "release").touch()
        assert "record --simpleperf" in sonde(*words, env=env, status=1).stderr


def test_simpleperf_records_a_profileable_app_and_its_file_comes_home(app):
    with zygote([app], 2000) as (env, package):
        words = ("record", "--remote", PHONE, "--app", package, "--simpleperf")
        Path("phone/data", package, "release").touch()
        Path("sonde.data").write_text("earlier")
        assert "isn't debuggable/profileable" in sonde(*words, env=env, status=1).stderr
        wait_until(started, "the zygote's note")
        assert Path("sonde.data").read_text() == "earlier"
        Path("phone/data", package, "profileable").touch()
        recorded = os.urandom(1 << 20) * 20
        Path("phone/perf.data").write_bytes(recorded)
        with background(*words, "--ready-file", "ready", env=env) as child:
            wait_for_file("ready", child)
            child.terminate()
            finish(child)
        assert Path("sonde.data").read_bytes() == recorded
        assert Path("phone/sampling").read_text() == " -f 999 -e task-clock:u -g\n"
        Path("phone/perf.data").write_text("short")
        done = sonde(*words, "-e", "cpu-clock:u", "-c", "5000", "--duration", "20ms", "-qo-",
                     env=env)
        assert done.stdout == "short"
        assert Path("phone/sampling").read_text().split() == (
            "--log error -c 5000 -e cpu-clock:u --duration 0.020000000 -g").split()
        assert not list(Path("far").glob(".sonde-*/perf*"))


@pytest.mark.parametrize("words, cause", [
    ("record --simpleperf", "needs --app"), ("record --no-start", "needs --app"),
    ("stat --app a.b --simpleperf", "is for record"),
    ("record --app a.b --simpleperf --off-cpu", "and --off-cpu exclude"),
    ("record --app a.b --simpleperf true", "takes no command")])
def test_what_simpleperf_would_not_do_is_refused_before_connecting(words, cause):
    command, *rest = words.split()
    assert cause in sonde(command, "--remote", PHONE, *rest, env=loopback(), status=2).stderr
    assert not connections()
