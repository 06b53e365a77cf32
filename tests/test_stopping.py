"""How `sonde record` starts, fails and ends, and what is left afterwards."""

import os
import pty
import resource
import select
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from configs import wait_for
from endings import FAMILY, assert_family_is_gone, assert_one_line, is_running
from recording import ordinary_user, with_leaf
from support import SONDE, TIMEOUT, read_samples, run, sonde, sonde_json


def samples_so_far():
    return sonde_json("info")["samples"] if os.path.exists("sonde.data") else 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_finishes_the_file_and_leaves_nothing_running(scenes, number):
    with subprocess.Popen(["sleep", "300"]) as bystander:
        recorder = subprocess.Popen([SONDE, "record", "--", "sh", "-c", FAMILY, scenes],
                                    preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
        wait_for(lambda: samples_so_far() > 50)
        recorder.send_signal(number)
        status = recorder.wait(TIMEOUT)
        survived = bystander.poll() is None
        bystander.kill()
    assert status == 0 and survived and not sonde_json("info")["interrupted"]
    assert_family_is_gone()


def test_duration_sends_the_signal_first():
    script = "trap 'echo polite; exit 9' TERM; sleep 300 & wait"
    assert sonde("record", "--duration", "1.5", "--", "sh", "-c", script).stdout == "polite\n"
    assert not sonde_json("info")["interrupted"]


def test_children_that_sonde_inherited_are_spared():
    script = 'sleep 300 >&- 2>&- & echo $!; exec "$0" record --duration 0.1 -- sleep 300'
    pid = int(run("sh", "-c", script, SONDE).stdout)
    assert is_running(pid)
    os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize("script, status", [("exit 0", 0), ("exit 42", 42), ("kill -9 $$", 137)])
def test_the_commands_status_is_passed_on(script, status):
    sonde("record", "sh", "-c", script, status=status)


def test_the_command_inherits_nothing_of_sondes():
    script = "grep -E 'SigBlk|SigIgn' /proc/self/status; ls /proc/self/fd; ulimit -Sn; cat"
    options = {"input": "typed\n",
               "preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 1024))}
    assert (sonde("record", "--", "sh", "-c", script, **options).stdout
            == run("sh", "-c", script, **options).stdout)


def test_an_interactive_command_keeps_its_terminal():
    script = "read line </dev/tty; echo got-$line; trap 'echo interrupted' INT; sleep 300; sleep 1"
    pid, terminal = pty.fork()
    if not pid:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.execv(SONDE, [SONDE, "record", "--", "sh", "-c", script])
    screen = bytearray()

    def expect(text):
        while text not in screen:
            assert select.select([terminal], [], [], TIMEOUT)[0]
            screen.extend(os.read(terminal, 4096))

    os.write(terminal, b"hello\n")
    expect(b"got-hello")
    screen.clear()
    expect(b", 0 lost")
    os.write(terminal, b"\x03")
    expect(b" in sonde.data (")
    assert os.waitpid(pid, 0)[1] == 0 and screen.count(b"interrupted") == 1


def test_progress_goes_only_to_a_terminal():
    lines = sonde("record", "--", "sleep", "0.6").stderr.splitlines()
    assert " in sonde.data (" in lines[0] and "\x1b" not in "".join(lines)


def test_a_killed_recorder_leaves_a_readable_file(scenes):
    shutil.copy(scenes, "app")
    with subprocess.Popen([SONDE, "record", "--", "./app", "chain", "300"]) as recorder:
        wait_for(lambda: samples_so_far() > 100)
        recorder.kill()
    os.remove("app")
    assert sonde_json("info")["interrupted"]
    assert "interrupted" in sonde("report").stderr
    pid = with_leaf(read_samples("sonde.data"), "leaf", least=50)[0]["pid"]
    wait_for(lambda: not is_running(pid))


def test_a_file_size_limit_ends_the_recording_and_the_command(scenes):
    done = sonde("record", "-F", "4000", "--", "sh", "-c", FAMILY, scenes, status=1,
                 preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20000, 20000)))
    assert_one_line(done, "File too large")
    assert sonde_json("info")["interrupted"]
    with_leaf(read_samples("sonde.data"), "leaf")
    assert_family_is_gone()


def test_a_closed_pipe_ends_the_recording(scenes):
    with subprocess.Popen([SONDE, "record", "-o", "-", "--", scenes, "chain", "300"],
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE) as recorder:
        recorder.stdout.read(1)
        recorder.stdout.close()
        assert recorder.wait(TIMEOUT) == 1 and b"Broken pipe" in recorder.stderr.read()


def test_a_script_can_learn_when_sampling_has_begun():
    with subprocess.Popen([SONDE, "record", "--ready-fd", "1", "--ready-file", "ready", "--",
                           "sleep", "300"], stdout=subprocess.PIPE) as recorder:
        assert recorder.stdout.readline() == b"STARTED\n"
        recorder.terminate()
    assert recorder.returncode == 0 and os.path.exists("ready")


@pytest.mark.parametrize("arguments, status, cause", [
    (["--", "no-such-program"], 127, "cannot run no-such-program: No such file"),
    (["--", "/etc/passwd"], 126, "Permission denied"),
    ([], 2, "command"),
    (["--bogus", "true"], 2, "unknown option --bogus"),
    (["-F"], 2, "-F needs a value"),
    (["-F", "fast", "true"], 2, "'fast'"),
    (["-F", "99", "-c", "1000", "true"], 2, "-F and -c"),
    (["-F", "100000000", "true"], 1, "perf_event_max_sample_rate"),
    (["-m", "1", "true"], 2, "cannot hold a stack copy"),
    (["--duration", "-1", "true"], 2, "seconds"),
    (["--call-graph", "lbr", "true"], 2, "'lbr' is not one of"),
    (["--call-graph", "dwarf,70000", "true"], 2, "65528"),
    (["-o", "missing/out", "touch", "ran"], 1, "cannot write missing/out"),
    (["-o", ".", "touch", "ran"], 1, "Is a directory"),
    (["-o", "/dev/full", "touch", "ran"], 1, "No space left"),
])
def test_a_failed_start_names_its_cause_and_changes_nothing(arguments, status, cause):
    Path("sonde.data").write_text("earlier")
    assert_one_line(sonde("record", *arguments, status=status), cause)
    assert os.listdir() == ["sonde.data"] and Path("sonde.data").read_text() == "earlier"


def test_a_protected_recording_is_not_replaced():
    with ordinary_user() as (directory, options):
        (directory / "kept").write_text("earlier")
        (directory / "kept").chmod(0o444)
        done = run("./sonde", "record", "-o", "kept", "true", status=1, **options)
        assert_one_line(done, "cannot write kept: Permission denied")


def test_an_earlier_recording_becomes_old():
    Path("sonde.data").write_text("earlier")
    sonde("record", "true")
    assert Path("sonde.data.old").read_text() == "earlier"
    assert sorted(os.listdir()) == ["sonde.data", "sonde.data.old"]
