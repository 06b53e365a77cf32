"""--remote through a client that stays on this machine. test_remote.py has real servers."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from configs import CLOCK, STACKS, config
from endings import is_running
from recording import with_leaf
from remote_support import (HERE, background, connections, finish, loopback, script, snapshot,
                            wait_for_file, wait_until)
from support import SONDE, TIMEOUT, read_samples, run, sonde, sonde_json


def uploaded():
    return list(Path("far").glob(".sonde-*/*"))


@pytest.mark.parametrize("command", ["record", "stat", "list", "doctor", "symfs"])
def test_help_shows_the_options(command):
    text = sonde(command, "--help").stdout
    assert "--remote URL" in text and "--prepare" in text and "--sudo" in text
    assert ("--app" in text) == (command in ("record", "stat"))
    assert "agent" not in sonde("--help").stdout


@pytest.mark.parametrize("words, cause", [
    ("--remote board", "neither ssh://"),
    ("--remote ssh://", "not of the form"),
    ("--remote ssh://-oProxyCommand", "not of the form"),
    ("--remote ssh://-l@board", "not of the form"),
    ("--remote ssh://a@-F", "not of the form"),
    ("--remote ssh://a`id`", "not of the form"),
    ("--remote ssh://board:70000", "not of the form"),
    ("--remote ssh://board:", "not of the form"),
    ("--remote ssh://[::1", "not of the form"),
    ("--remote adb://-e", "not a serial"),
    ("--remote adb:// --app a;b", "not a package"),
    ("--remote adb:// --app a.b -a", "--app excludes"),
    ("--remote ssh://board -F many", "not a whole number"),
    ("--remote ssh://board -F 99 -c 1000", "exclude each other"),
    ("--remote ssh://board --no-such-thing", "unknown option"),
    ("--remote ssh://board --check", "--check needs --config"),
    ("--remote ssh://board --config any -F 99", "--config and -F exclude"),
    ("--prepare", "--prepare needs --remote"),
    ("--app a.b", "--app needs --remote"),
])
def test_a_wrong_call_is_refused_before_connecting(words, cause):
    done = sonde("record", *words.split(), "--", "true", env=loopback(), status=2)
    assert cause in done.stderr and done.stderr.count("\n") == 1
    assert not connections()


@pytest.mark.parametrize("words", ["-x , --json", "-r 2 -I 10", "--interval-count 1"])
def test_stat_refuses_a_contradiction_before_connecting(words):
    here = sonde("stat", *words.split(), "true", status=2)
    there = sonde("stat", "--remote", HERE, *words.split(), "true", env=loopback(), status=2)
    assert there.stderr == here.stderr and not connections()


def test_a_config_is_checked_here_and_runs_there(scenes):
    env = loopback()
    record = ["record", "--remote", HERE, "--config"]
    misspelt = sonde(*record, config("timebase { frequenzy: 1 }"), env=env, status=None)
    assert misspelt.returncode and "test.cfg:2:12: " in misspelt.stderr
    path = config(f"{CLOCK} {STACKS}")
    assert "frequency: 500" in sonde(*record, path, "--check", env=env).stdout
    assert not connections() and not Path("sonde.data").exists()
    text = Path(path).read_text() + 'data_sources { config { name: "linux.ftrace" } }'
    done = sonde(*record, "-", scenes, "chain", input=text, env=env)
    assert done.stderr.count("linux.ftrace") == 1 and "/proc/" not in done.stderr
    assert with_leaf(read_samples("sonde.data"), "leaf")
    assert " at 500 Hz" in sonde("info").stdout


def test_nothing_to_watch_or_nowhere_to_write_is_refused_before_connecting():
    env = loopback()
    sonde("record", "--remote", HERE, env=env, status=2)
    sonde("stat", "--remote", HERE, env=env, status=2)
    done = sonde("record", "--remote", HERE, "-o", "no/where", "true", env=env, status=1)
    assert "cannot write no/where" in done.stderr
    assert not connections()


@pytest.mark.parametrize("url, arguments", [
    ("ssh://board", "-T board"), ("ssh://me@corp@board:2222/", "-p 2222 -T me@corp@board"),
    ("ssh://[fe80::1%eth0]:22", "-p 22 -T fe80::1%eth0"),
    ("adb://", "shell -T"), ("adb://10.0.0.2:5555", "-s 10.0.0.2:5555 shell -T")])
def test_the_client_gets_the_address(url, arguments):
    done = sonde("list", "--remote", url, env=loopback("echo refused >&2; exit 255"), status=1)
    assert connections() == [f"{arguments} exec sh"]
    assert done.stderr == f"sonde: {url}: refused\n"


def test_remote_after_the_command_is_the_commands_own():
    assert sonde("record", "echo", "--remote", HERE).stdout == f"--remote {HERE}\n"


def test_the_recording_is_a_local_file_and_a_failed_start_spares_the_last(scenes):
    env = loopback("printf 'Welcome, without a line break'")
    Path("sonde.data").write_text("first")
    done = sonde("record", "--remote", HERE, "-gF500", scenes, "chain", env=env)
    assert " in sonde.data (" in done.stderr and done.stdout == ""
    assert {sample["stop"] for sample in with_leaf(read_samples("sonde.data"), "leaf")} == {"root"}
    assert Path("sonde.data").stat().st_mode & 0o777 == 0o600
    assert Path("sonde.data.old").read_text() == "first"
    before = snapshot(".")
    done = sonde("record", "--remote", HERE, "./no-such-program", env=env, status=127)
    assert "cannot run ./no-such-program" in done.stderr
    after = snapshot(".")
    assert [path.name for path in after if after[path] != before.get(path)] == ["connections"]


def test_a_recording_on_standard_output_is_kept_apart_from_the_commands():
    done = sonde("record", "--remote", HERE, "-o", "-", "echo", "spoken", env=loopback(),
                 text=False)
    assert done.stderr.startswith(b"spoken\n") and b"in standard output" in done.stderr
    Path("piped").write_bytes(done.stdout)
    assert not sonde_json("info", "piped")["interrupted"]


def test_input_reaches_the_command_and_a_closed_output_ends_it():
    env = loopback()
    noise = os.urandom(3_000_000)
    for command, output in [("cat", noise), ("true", b"")]:
        done = sonde("record", "--remote", HERE, command, input=noise, text=False, env=env)
        assert done.stdout == output
    with background("record", "--remote", HERE, "yes", env=env) as child:
        assert child.stdout.readline() == "y\n"
        child.stdout.close()
        assert child.wait(TIMEOUT) == 128 + signal.SIGPIPE


def test_the_command_inherits_nothing_of_the_connection():
    done = sonde("record", "--remote", HERE, "--", "sh", "-c", "ls /proc/$$/fd; :", env=loopback())
    assert done.stdout.split() == ["0", "1", "2"]


def test_a_reader_that_pauses_is_not_a_dead_link():
    with background("record", "--remote", HERE, "--remote-timeout", "3", "--ready-file", "ready",
                    "head", "-c", "5000000", "/dev/zero", env=loopback()) as child:
        assert child.stdout.read(1) == "\0"
        with pytest.raises(subprocess.TimeoutExpired):
            child.wait(4)
        assert len(child.stdout.read()) == 4999999
        assert child.wait(TIMEOUT) == 0


def test_ready_fd_and_a_signal(scenes):
    readable, writable = os.pipe()
    command = [SONDE, "record", "--remote", HERE, "--ready-fd", str(writable), scenes, "chain",
               "999"]
    with subprocess.Popen(command, env=loopback(), pass_fds=[writable],
                          stdin=subprocess.DEVNULL) as child, open(readable) as ready:
        os.close(writable)
        assert ready.read() == "STARTED\n"
        assert Path("sonde.data").exists()
        child.terminate()
        assert child.wait(TIMEOUT) == 0
    assert not sonde_json("info")["interrupted"]


def test_a_killed_host_leaves_no_process():
    workload = "trap '' TERM; sleep 999 & echo $$ $!; wait"
    with background("record", "--remote", HERE, "sh", "-c", workload, env=loopback()) as child:
        pids = child.stdout.readline().split()
        assert len(pids) == 2 and all(map(is_running, pids))
        child.kill()
    wait_until(lambda: not any(map(is_running, pids)), "the workload's end")


def test_a_full_disk_here_ends_the_run_there():
    done = sonde("record", "--remote", HERE, "-o", "/dev/full", "yes", env=loopback(), status=1)
    assert done.stderr.endswith("cannot write /dev/full: No space left on device\n")


def test_a_signal_ends_the_wait_for_a_login():
    with background("record", "--remote", HERE, "true",
                    env=loopback("echo $$ >pid; touch ../asked; exec sleep 999")) as child:
        wait_for_file("asked", child)
        child.send_signal(signal.SIGINT)
        assert "stopped before the target was ready" in finish(child, 1)
    # Sonde reaps the shell that it started. The client under that has only been sent its signal.
    wait_until(lambda: not is_running(Path("far/pid").read_text().strip()), "the client's end")
    assert not list(Path().glob("*sonde*"))


def test_the_agent_is_uploaded_once_and_again_when_damaged():
    env = loopback()
    sonde("list", "--remote", HERE, env=env)
    [agent] = uploaded()
    assert agent.read_bytes() == SONDE.read_bytes()
    assert agent.parent.stat().st_mode & 0o777 == 0o700
    before = snapshot("far")
    sonde("list", "--remote", HERE, env=env)
    assert snapshot("far") == before and len(connections()) == 3
    for damaged in (b"", SONDE.read_bytes() + b"x"):
        agent.write_bytes(damaged)
        sonde("list", "--remote", HERE, env=env)
        assert uploaded() == [agent] and agent.read_bytes() == SONDE.read_bytes()


def test_old_builds_of_the_agent_are_cleared_away():
    env = loopback()
    place = Path(f"far/.sonde-{os.getuid()}")
    place.mkdir()
    for age, name in enumerate(["sonde-" + digit * 32 for digit in "1234"] + ["notes"]):
        (place / name).touch()
        os.utime(place / name, (1000 - age, 1000 - age))
    sonde("list", "--remote", HERE, env=env)
    left = {path.name for path in uploaded()}
    assert len(left) == 4 and {"notes", "sonde-" + "1" * 32, "sonde-" + "2" * 32} < left


def test_the_target_needs_few_tools():
    Path("tools").mkdir()
    for tool in "sh cat chmod mkdir mv rm uname".split():
        Path("tools", tool).symlink_to(shutil.which(tool))
    env = loopback(f"PATH={Path('tools').absolute()}")
    assert sonde("record", "--remote", HERE, "sh", "-c", "echo ran", env=env).stdout == "ran\n"


def test_a_target_without_an_agent_is_named():
    Path("tools").mkdir()
    script("tools/uname", "echo riscv64")
    env = loopback(f"PATH={Path('tools').absolute()}:$PATH")
    assert "'riscv64'" in sonde("list", "--remote", HERE, env=env, status=1).stderr
    script("tools/uname", "echo armv8l")
    del env["SONDE_AGENTS"]
    done = run(shutil.copy(SONDE, "."), "list", "--remote", HERE, env=env, status=1)
    assert "make static ARCH=arm'" in done.stderr and not uploaded()


def test_an_unauthorised_device_gets_one_line_with_the_remedy():
    env = loopback("printf 'adb: device unauthorized.\\nMore advice.\\n' >&2; exit 1")
    done = sonde("doctor", "--remote", "adb://", env=env, status=1)
    assert done.stderr.count("\n") == 1 and "allow USB debugging" in done.stderr


def test_stat_writes_its_file_here():
    env = loopback()
    Path("counts").write_text("earlier\n" * 1000)
    sonde("stat", "--remote", HERE, "-o", "counts", "./no-such-program", env=env, status=127)
    assert Path("counts").read_text() == "earlier\n" * 1000
    sonde("stat", "--remote", HERE, "-e", "task-clock", "--json", "-o", "counts", "true", env=env)
    [counter] = json.loads(Path("counts").read_text())["counters"]
    assert counter["event"].startswith("task-clock") and counter["value"] > 0
