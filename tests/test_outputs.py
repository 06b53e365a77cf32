"""No command loses a recording, an input, or the file that was there when it fails."""

import os
import resource
import shutil
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from configs import CLOCK, config
from endings import assert_one_line
from recording import NOBODY, ordinary_user
from remote_support import HERE, background, finish, loopback, script, wait_for_file
from support import IS_ROOT, SONDE, TIMEOUT, compile_program, need, run, sonde, sonde_json

WRITERS = ["export -f folded {in} -o", "export -f perf {in} -o", "diff {in} {in} --svg",
           "reach report {in} -o", "reach order {in} -o", "reach merge {in} -o"]
LAUNCHERS = ["stat -o", "stat --append -o", f"stat --remote {HERE} -o", "record --ready-file"]
needs_root = pytest.mark.skipif(not IS_ROOT, reason="it takes root to act as two users")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A program, a recording of it, and a dump of another run."""
    home = tmp_path_factory.mktemp("outputs")
    app = compile_program(home / "app", "scenes.c")
    sonde("record", "-o", home / "recording", app, "chain")
    sonde("reach", "record", "--exact", "-o", home / "dumps", app, "chain")
    next((home / "dumps").iterdir()).rename(home / "dump")
    return home


def write(writer, made, output, source=None, **options):
    words = [source or made / "recording" if word == "{in}" else word for word in writer.split()]
    return sonde(*words, output, *["true"] * (writer in LAUNCHERS), **options)


def hidden():
    return list(Path().glob(".sonde-*"))


@pytest.mark.parametrize("writer", WRITERS + LAUNCHERS)
@pytest.mark.parametrize("kind", ["recording", "dump", "app", "perf"])
def test_what_cannot_be_made_again_is_not_overwritten(made, writer, kind):
    if kind == "perf":
        need("perf")
        run("perf", "record", "-N", "-B", "--no-bpf-event", "-e", "cpu-clock:u", "-o", "it", "true")
    else:
        shutil.copy(made / kind, "it")
    before = Path("it").read_bytes()
    Path("link").symlink_to("it")
    env = loopback()
    for name in "it", "link":
        assert "would be overwritten" in write(writer, made, name, status=2, env=env).stderr
    assert Path("it").read_bytes() == before and not hidden()


@pytest.mark.parametrize("writer", WRITERS)
def test_a_recording_is_not_its_own_output(made, writer):
    shutil.copy(made / "recording", "a.data")
    write(writer, made, "a.data", source="a.data", status=2)
    assert Path("a.data").read_bytes() == (made / "recording").read_bytes()


def test_no_input_is_overwritten_under_any_name(made):
    Path("in").write_text("main;work 5\n")
    os.link("in", "hard")
    os.symlink("in", "soft")
    for name in "in", "hard", "soft":
        assert_one_line(sonde("export", "-f", "svg", "in", "-o", name, status=2), "is an input")
    with open("in") as stream:
        sonde("export", "-f", "svg", "-", "-o", "in", stdin=stream, status=2)
    assert Path("in").read_text() == "main;work 5\n"

    job, settings = script("job", "true"), Path(config(CLOCK))
    before = job.read_text(), settings.read_text()
    sonde("stat", "-o", job, job, status=2)
    sonde("record", "-o", job, job, status=2)
    sonde("record", "--config", settings, "-o", settings, "true", status=2)
    assert (job.read_text(), settings.read_text()) == before


@pytest.mark.parametrize("writer", WRITERS)
def test_a_result_can_be_made_again_and_keeps_its_mode_and_link(made, writer):
    Path("sub").mkdir()
    Path("sub/link").symlink_to("../out")
    write(writer, made, "sub/link", umask=0o027)
    first = Path("out").read_bytes()
    assert first and Path("out").stat().st_mode & 0o777 == 0o640
    Path("out").chmod(0o600)
    write(writer, made, "sub/link")
    assert Path("out").read_bytes() == first and Path("out").stat().st_mode & 0o777 == 0o600
    assert Path("sub/link").is_symlink() and sorted(os.listdir()) == ["out", "sub"]


@pytest.mark.parametrize("writer", [*WRITERS, "stat -o"])
def test_a_failed_write_leaves_the_earlier_file(made, writer):
    Path("out").write_text("earlier")
    done = write(writer, made, "out", status=1,
                 preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (8, 8)))
    assert "cannot write out: File too large" in done.stderr
    assert os.listdir() == ["out"] and Path("out").read_text() == "earlier"


def test_other_failures_leave_it_too(made):
    Path("out").write_text("earlier")
    Path("huge").write_text("main 99999999999\n")
    Path("damaged").write_bytes((made / "recording").read_bytes()[:-16] + b"\x01" * 4 + bytes(12))
    sonde("export", "-f", "perf", "huge", "-o", "out", status=1)
    assert "left as it was" in sonde("export", "-f", "folded", "damaged", "-o", "out",
                                     status=1).stderr
    sonde("stat", "-o", "out", "./missing", status=127)
    sonde("stat", "--remote", HERE, "-o", "out", "./missing", status=127, env=loopback())
    assert Path("out").read_text() == "earlier" and not hidden()
    sonde("export", "-f", "folded", "damaged", "-o", "new", status=1)
    assert ";leaf" in Path("new").read_text()


def test_streams_are_written_as_they_are(made):
    export = ["export", "-f", "folded", made / "recording"]
    whole = sonde(*export).stdout
    assert sonde(*export, "-o", "/dev/stdout").stdout == whole
    sonde(*export, "-o", "/dev/null")
    os.mkfifo("pipe")
    with subprocess.Popen(["cat", "pipe"], stdout=subprocess.PIPE, text=True) as reader:
        sonde(*export, "-o", "pipe")
        assert reader.communicate(timeout=TIMEOUT)[0] == whole
    Path("log").write_text("earlier\n")
    run("sh", "-c", '"$@" -o /dev/stdout >>log', "sh", SONDE, *export)
    assert Path("log").read_text() == "earlier\n" + whole
    run("sh", "-c", '"$0" record -o /dev/stdout true >redirected', SONDE)
    assert command_of("redirected") == "true"
    assert sorted(os.listdir()) == ["log", "pipe", "redirected"]


def test_counts_at_intervals_can_be_read_as_they_come():
    with background("stat", "-I", 50, "-o", "counts", "--ready-file", "ready", "sleep", 300,
                    env=None) as counter:
        wait_for_file("ready", counter)
        assert Path("counts").exists()
        counter.terminate()
        finish(counter)
    assert "task-clock" in Path("counts").read_text()


def test_a_writable_file_in_a_directory_that_is_not(made):
    with ordinary_user() as (directory, options):
        (directory / "in").write_text("main 5\n")
        (directory / "out").write_text("earlier, and longer than the result")
        (directory / "out").chmod(0o666)
        directory.chmod(0o555)
        run("./sonde", "export", "-f", "folded", "--root", "none", "in", "-o", "out", **options)
        assert (directory / "out").read_text().endswith("main 5\n")
        directory.chmod(0o755)


def test_a_dump_may_grow_and_never_shrink(made):
    sonde("reach", "merge", made / "dump", "-o", "all")
    sonde("reach", "merge", "all", made / "recording", "-o", "all")
    before = Path("all").read_bytes()
    assert sonde_json("reach", "report", "all")["runs"] == 2
    sonde("reach", "merge", made / "dump", "-o", "all", status=2)
    sonde("record", "-o", "shell.data", "-e", "page-faults:u", "-c", 1, "sh", "-c", ":")
    assert Path("all").read_bytes() == before
    sonde("reach", "merge", "all", "shell.data", "-o", "all")
    sonde("reach", "merge", "all", "--binary", made / "app", "-o", "all", status=2)


def test_a_merge_under_the_default_name_keeps_the_earlier_one(made):
    sonde("reach", "merge", made / "dump")
    before = Path("merged.reach").read_bytes()
    assert "is now merged.reach.1" in sonde("reach", "merge", made / "recording").stderr
    assert Path("merged.reach.1").read_bytes() == before != Path("merged.reach").read_bytes()


def test_a_symfs_spares_a_recording_in_its_tree(made):
    place = Path(f"tree{made}/app")
    place.parent.mkdir(parents=True)
    shutil.copy(made / "recording", place)
    done = sonde("symfs", "-o", "tree", "--copy", made / "recording", status=None)
    assert "a recording has its place" in done.stdout + done.stderr
    assert place.read_bytes() == (made / "recording").read_bytes()


def command_of(path):
    return sonde_json("info", path)["properties"]["command"]


def recordings():
    """The last word of each recording's command, by the name of its file."""
    return {path.name: command_of(path).split()[-1] for path in Path().glob("sonde.data*")}


def test_runs_in_a_row_keep_the_last_two():
    for word in "abc":
        assert not sonde("record", "-q", "true", word).stderr
    assert recordings() == {"sonde.data": "c", "sonde.data.old": "b"}


def start_recorder(stack, name, *options, env=None):
    """It runs until it is given to stop()."""
    recorder = stack.enter_context(background(
        "record", *options, "--ready-file", name, "sh", "-c", "exec sleep 300", name, env=env))
    wait_for_file(name, recorder)
    return recorder


def stop(recorder):
    recorder.terminate()
    return finish(recorder)


@pytest.mark.parametrize("options", [[], ["--remote", HERE]])
def test_a_recorder_that_outlasts_others_keeps_its_name(options):
    env = loopback()
    with ExitStack() as stack:
        long = start_recorder(stack, "long", *options, env=env)
        assert " in sonde.data.1 (" in sonde("record", *options, "true", "b", env=env).stderr
        assert_one_line(sonde("record", *options, "-q", "true", "c", env=env), "to sonde.data.2")
        assert " in sonde.data (" in stop(long)
    assert recordings() == {"sonde.data": "long", "sonde.data.1": "b", "sonde.data.2": "c"}


def test_a_chain_of_overlaps_loses_none():
    with ExitStack() as stack:
        first, second = start_recorder(stack, "a"), start_recorder(stack, "b")
        stop(first)
        for word in "cd":
            sonde("record", "true", word)
        stop(second)
    sonde("record", "true", "later")
    assert recordings() == {"sonde.data.old": "a", "sonde.data.1": "b", "sonde.data.2": "c",
                            "sonde.data.3": "d", "sonde.data": "later"}


def test_a_recorder_that_is_slow_to_start_spares_one_that_ended_meanwhile():
    os.mkfifo("gate")
    env = loopback("[ -e ../waits ] || { : >../waits; cat ../gate; }")
    with background("record", "--remote", HERE, "true", "slow", env=env) as slow:
        wait_for_file("waits", slow)
        sonde("record", "true", "quick")
        Path("gate").write_text("")
        assert " in sonde.data.1 (" in finish(slow)
    assert recordings() == {"sonde.data": "quick", "sonde.data.1": "slow"}


@pytest.mark.parametrize("earlier", [None, "recording", "link"])
def test_recorders_that_start_at_once(earlier):
    if earlier == "recording":
        sonde("record", "true", "earlier")
    elif earlier:
        Path("sonde.data").symlink_to("nowhere")
    with ExitStack() as stack:
        names = [f"rank{rank}" for rank in range(8)]
        ranks = {name: stack.enter_context(background(
            "record", "-m", 32, "--ready-file", name, "sh", "-c", "exec sleep 300", name, env=None))
            for name in names}
        for name in names:
            wait_for_file(name, ranks[name])
        for name in names:
            assert command_of(stop(ranks[name]).split(" in ")[1].split()[0]).endswith(name)
    assert command_of("sonde.data").split()[-1] in names
    assert len(list(Path().glob("sonde.data*"))) == len(names) + bool(earlier)


def test_a_killed_recorder_does_not_hold_its_name():
    with ExitStack() as stack:
        start_recorder(stack, "killed")
    sonde("record", "true", "next")
    assert recordings() == {"sonde.data": "next", "sonde.data.old": "killed"}


def test_a_recording_in_progress_is_not_dropped_as_old():
    with ExitStack() as stack:
        live = start_recorder(stack, "live", "-o", "sonde.data.old")
        for word in "ab":
            sonde("record", "true", word)
        stop(live)
    assert recordings() == {"sonde.data": "b", "sonde.data.old": "live", "sonde.data.old.1": "a"}


def test_a_file_that_is_no_recording_survives_any_number_of_runs(made):
    Path("notes").write_text("mine")
    assert_one_line(sonde("record", "-q", "-o", "notes", "true"), "notes is now notes.old")
    assert_one_line(sonde("record", "-q", "-o", "notes", "true"), "notes is now notes.old.1")
    sonde("record", "-o", "notes", "true")
    assert Path("notes.old").read_text() == "mine"
    shutil.copy(made / "app", "app")
    assert_one_line(sonde("record", "-o", "app", "true", status=2), "app is a program")
    assert Path("app").read_bytes() == (made / "app").read_bytes()


def test_what_a_link_leads_to_is_spared():
    Path("elsewhere").mkdir()
    Path("elsewhere/file").write_text("mine")
    Path("sonde.data").symlink_to("elsewhere/file")
    for _ in range(3):
        sonde("record", "true")
    assert os.listdir("elsewhere") == ["file"] and Path("elsewhere/file").read_text() == "mine"
    assert not Path("sonde.data").is_symlink() and Path("sonde.data.old").is_symlink()


@needs_root
def test_another_users_link_is_not_followed(made):
    Path("file").write_text("mine")
    for name, target in ("out", "file"), ("sonde.data", "/dev/null"):
        os.symlink(target, name)
        os.lchown(name, NOBODY, NOBODY)
    assert_one_line(write(WRITERS[0], made, "out", status=1), "another user's link")
    assert Path("file").read_text() == "mine"
    sonde("record", "true")
    assert command_of("sonde.data") == "true"


@pytest.mark.parametrize("options", [[], ["--remote", HERE]])
def test_the_name_is_expanded(options):
    with background("record", *options, "-o", "%h-%p-%q{RANK}-100%%.data", "true",
                    env={**loopback(), "RANK": "%p7"}) as recorder:
        name = f"{socket.gethostname()}-{recorder.pid}-%p7-100%.data"
        assert f" in {name} (" in finish(recorder)
    assert command_of(name) == "true"


@pytest.mark.parametrize("name, cause", [
    ("a%", "a % must begin"), ("%x", "a % must begin"), ("%q{RANK", "in braces"),
    ("%qRANK}", "in braces"), ("%q{NOT_SET}", "'NOT_SET' is not set"), ("%q{EMPTY}", "not empty")])
def test_a_bad_name_is_refused(name, cause):
    done = sonde("record", "-o", name, "true", status=2, env={**os.environ, "EMPTY": ""})
    assert_one_line(done, cause)
    assert not os.listdir()
