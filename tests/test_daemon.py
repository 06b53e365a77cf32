"""`sonde daemon` and `sonde session`."""

import json
import os
import re
import resource
import shutil
import socket
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

import clickhouse
from attaching import finish, started
from configs import STACKS, config, fault, touched, wait_for
from recording import NOBODY, callers, ordinary_user
from remote_support import wait_until
from support import (IS_ROOT, ROOT, SONDE, TIMEOUT, compile_program, need, read_samples, run, sonde,
                     sonde_json)
from test_pyroscope import server as pyroscope_fixture
from test_pyroscope import OUTAGE, total

pyroscope = pyroscope_fixture

# Few enough for the rings that an ordinary user may lock.
PAGES = 3
FAULTS = f"""timebase {{ counter: SW_PAGE_FAULTS period: 1
                        modifiers: EVENT_MODIFIER_COUNT_USERSPACE }} {STACKS}"""
STAMP = r"-\d{8}T\d{6}\.\d{6}Z"


@pytest.fixture(scope="module")
def batches(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("daemon") / "batches", "batches.c")


@pytest.fixture
def target(batches):
    with started(batches) as child:
        yield child


@contextmanager
def daemon(*options, before=(), program=SONDE, **popen_options):
    with started(*before, program, "daemon", "--socket", "socket", "--dir", "out", "--ready-fd=1",
                 *options, **popen_options) as child:
        yield child


def end(child):
    """Returns its log."""
    child.terminate()
    _, log = child.communicate(timeout=TIMEOUT)
    assert child.returncode == 0, log
    return log


def session(action, *arguments, **options):
    return sonde("session", action, "--socket", "socket", *arguments, **options)


def start(name, target, *options, settings=FAULTS, **run_options):
    return session("start", "--name", name, "--config", config(settings), "-p", target.pid,
                   *options, **run_options)


def listed():
    return json.loads(session("list", "--json").stdout)


def sessions():
    return {entry["name"]: entry for entry in listed()["sessions"]}


def files(name, state=""):
    return sorted(path for path in Path("out").iterdir()
                  if re.fullmatch(rf"{name}{STAMP}{state}\.sonde", path.name))


def ask(request):
    with socket.socket(socket.AF_UNIX) as client:
        client.connect("socket")
        client.sendall(request if isinstance(request, bytes) else json.dumps(request).encode())
        client.shutdown(socket.SHUT_WR)
        return json.loads(client.makefile().readline())


def test_a_session_takes_blocked_time(target):
    with daemon() as child:
        start("waits", target, "--off-cpu")
        wait_until(lambda: any(sample["event"] == "off-cpu" and "main" in callers(sample)
                               for path in files("waits", ".open")
                               for sample in read_samples(path)), "a slice of its wait")
        end(child)
    assert sonde_json("waits", *files("waits"))["rows"][0]["pid"] == target.pid


def test_sessions_rotate_into_files_that_stand_alone(target):
    with daemon() as child:
        start("timed", target, "--rotate", "0.2")
        start("sized", target, "--rotate-size", "1",
              settings=FAULTS + " unwind_state_clear_period_ms: 90")
        start("whole", target)
        for _ in range(3):
            before = sessions()
            fault(target, PAGES)
            wait_for(lambda: all(sessions()[name]["files"] > before[name]["files"]
                                 for name in ("timed", "sized")))
        assert len(files("whole", ".open")) == 1 and not files("whole")
        assert re.search(r"^whole +running", session("list").stdout, re.M)
        session("stop", "whole")
        assert len(files("whole")) == 1 and set(sessions()) == {"timed", "sized"}
        end(child)
    assert not files(".*", ".open") and not Path("socket").exists()
    for name in "timed", "sized", "whole":
        counts = [len(touched(read_samples(path, "--no-inline"))) for path in files(name)]
        assert sum(counts) == 3 * PAGES and (name == "whole" or max(counts) < sum(counts))
        together = sonde_json("info", *files(name))
        assert not together["interrupted"] and set(together["stops"]) == {"root"}
    times = [sonde_json("info", "-i", path)["properties"] for path in files("sized")]
    assert all(int(a["end_ns"]) <= int(b["start_ns"]) for a, b in zip(times, times[1:]))


def test_a_later_file_knows_the_parent_of_an_orphan():
    script = "echo; read go; sh -c 'while kill -0 $PPID; do :; done & echo $$ $!'; read end"
    with started("sh", "-c", script) as shell, daemon() as child:
        start("timed", shell, "--rotate", "0.1", settings=f"timebase {{ frequency: 20 }} {STACKS}")
        print(file=shell.stdin, flush=True)
        parent, orphan = map(int, shell.stdout.readline().split())
        wait_for(lambda: not Path(f"/proc/{parent}").exists())
        # Only a process that has been sampled is described again.
        wait_for(lambda: any(sample["pid"] == orphan
                             for path in files("timed") for sample in read_samples(path)))
        count = len(files("timed"))
        wait_for(lambda: len(files("timed")) > count + 1)
        end(child)
    rows = sonde_json("ps", files("timed")[-1])["rows"]
    assert [row["parent"] for row in rows if row["pid"] == orphan] == [parent]


def test_each_session_has_its_shard(target):
    sharded = FAULTS.replace(STACKS, "callstack_sampling { scope { process_shard_count: 2 } }")
    with daemon() as child:
        for shard in 0, 1:
            start(f"s{shard}", target, "--shard", shard, settings=sharded)
        assert sessions()["s1"]["shard"] == {"count": 2, "chosen": 1}
        fault(target, PAGES)
        end(child)
    for shard in 0, 1:
        samples = read_samples(*files(f"s{shard}"), "--no-inline")
        assert len(touched(samples)) == (PAGES if target.pid % 2 == shard else 0)


def test_bad_clients_and_sessions_harm_no_other(target, batches):
    with daemon("--config", config(FAULTS), "-p", target.pid) as child, ExitStack() as stack:
        for _ in range(40):
            stalled = stack.enter_context(socket.socket(socket.AF_UNIX))
            stalled.connect("socket")
            stalled.sendall(b'{"version": 1, ')
        good = {"version": 1, "command": "start", "name": "x", "pids": [target.pid],
                "config": Path(config(FAULTS)).read_text()}
        for request, words in [(b"\xff\0", "not JSON"), (b"[" * 100000, "not JSON"),
                               (b" " * ((8 << 20) + 1), "limited"),
                               ({**good, "version": 2}, "version 1"),
                               ({**good, "command": "dance"}, "not one of"),
                               ({**good, "name": "../x"}, "name"), ({**good, "name": ""}, "name"),
                               ({**good, "name": "boot"}, "is running"),
                               ({**good, "config": "{"}, "config:1:1"),
                               ({**good, "cgruop": "x"}, "cgruop"),
                               ({**good, "shard": "1"}, "shard"),
                               ({**good, "pids": [2 ** 31 - 1]}, "process")]:
            reply = ask(request)
            assert not reply["ok"] and words in reply["error"]
        assert "no session" in session("stop", "x", status=1).stderr
        start("greedy", target, settings="max_daemon_memory_kb: 1")
        start("brief", target, "--duration", "0.1", settings="")
        with started(batches) as other:
            start("orphaned", other, settings="")
        wait_for(lambda: [entry["state"] for entry in sessions().values()]
                 == ["running", "ended", "ended", "ended"])
        assert "max_daemon_memory_kb" in sessions()["greedy"]["reason"]
        fault(target, PAGES)
        end(child)
    assert len(touched(read_samples(*files("boot"), "--no-inline"))) == PAGES
    assert len(os.listdir("out")) == 4 and sorted(os.listdir()) == ["out", "test.cfg"]


def test_a_session_that_cannot_write_fails_alone(target):
    with daemon() as child:
        start("idle", target, settings="timebase { counter: SW_DUMMY }")
        start("busy", target)
        limit = files("idle", ".open")[0].stat().st_size + 400
        resource.prlimit(child.pid, resource.RLIMIT_FSIZE, (limit, limit))
        fault(target, PAGES)
        wait_for(lambda: sessions()["busy"]["state"] == "failed")
        assert "File too large" in session("stop", "busy", status=1).stderr
        assert sessions()["idle"]["state"] == "running"
        end(child)


def test_a_killed_daemon_is_replaced_and_a_live_one_is_not(target):
    with daemon():
        start("cut", target)
        for directory, words in ("out", "writes in"), ("other", "listens at"):
            assert words in sonde("daemon", "--socket=socket", "--dir", directory, status=1).stderr
        fault(target, PAGES)
        wait_for(lambda: len(touched(read_samples(*files("cut", ".open")))) == PAGES)
    assert "cannot reach" in session("list", status=1).stderr
    with daemon():
        assert not sessions() and sonde_json("info", *files("cut"))["interrupted"]
    assert "not a socket" in sonde("daemon", "--socket=test.cfg", "--dir=out", status=1).stderr


@pytest.mark.skipif(not IS_ROOT, reason="it takes two users")
def test_only_the_owner_may_use_the_socket():
    with ordinary_user() as (directory, options), daemon(cwd=directory):
        assert (directory / "socket").stat().st_mode & 0o777 == 0o600
        (directory / "socket").chmod(0o666)
        done = run("./sonde", "session", "list", "--socket", "socket", status=1, **options)
    assert "only the daemon's owner" in done.stderr


def test_the_limit_on_disk_takes_pushed_files_first():
    os.mkdir("out")
    names = [f"a-2026010{day}T000000.000000Z{state}.sonde"
             for day, state in enumerate(["", "", ".pushed", ".refused", ""], 1)]
    for name in *names, "mine.sonde":
        Path("out", name).write_bytes(bytes(1000))
    for limit, kept, dropped in (4500, [0, 1, 3, 4], 0), (2500, [1, 4], 2):
        with daemon("--max-disk", limit) as child:
            assert listed()["disk"] == {"bytes": 1000 * len(kept), "limit": limit,
                                        "dropped": dropped}
            assert ("removed 2 old files" in end(child)) == bool(dropped)
        assert sorted(os.listdir("out")) == [names[index] for index in kept] + ["mine.sonde"]


def old_files(*states, size):
    os.mkdir("out")
    names = [f"a-2026010{day}T000000.000000Z{state}.sonde" for day, state in enumerate(states, 1)]
    for name in names:
        with Path("out", name).open("wb") as file:
            file.truncate(size)
    return names


def test_by_default_an_archive_is_kept_and_only_pushed_files_make_room(target):
    if shutil.disk_usage(".").free < 2 << 30:
        pytest.skip("the disk is nearly full")
    names = old_files("", ".pushed", ".refused", "", size=1 << 30)
    with daemon() as child:
        start("s", target)
        session("stop", "s")
        assert sorted(os.listdir("out"))[:-1] == names
        start("s", target)
        grown = files("s", ".open")[0]
        os.truncate(grown, 3 << 30)
        session("stop", "s")
        assert listed()["disk"]["dropped"] == 0
        end(child)
    assert sorted(os.listdir("out"))[:-2] == [names[0], *names[2:]]


def test_a_nearly_full_disk_stops_the_growth_and_spares_the_rest(target):
    if not IS_ROOT:
        pytest.skip("only root can mount a small disk")
    os.mkdir("out")
    fill = """mount -t tmpfs -o size=20M none out && for day in 1 2 3 4 5 6 7 8 9; do
                  head -c 2200000 /dev/zero > out/a-2026010${day}T000000.000000Z.sonde
              done && exec "$@" """
    with daemon(before=["unshare", "-m", "sh", "-c", fill, "-"]) as child:
        out = Path(f"/proc/{child.pid}/cwd/out")
        assert listed()["disk"]["bytes"] == 9 * 2200000
        start("s", target)
        os.truncate(next(out.glob("s-*")), 700000)
        session("stop", "s")
        assert listed()["disk"]["dropped"] == 1 and not list(out.glob("a-20260101*"))
        assert "nearly full" in end(child)


def test_labels_stay_with_their_recording_and_nothing_goes_untried(target, pyroscope):
    for version in "41", "4&2 %":
        with daemon("--label", f"version={version}", "--label=host=h") as child:
            start("s", target, "--rotate-size", "1")
            fault(target, PAGES)
            wait_for(lambda: sessions()["s"]["files"] > 1)
            fault(target, PAGES)
            end(child)
    with daemon() as child:
        start("unlabelled", target)
        fault(target, PAGES)
        end(child)
    shutil.copytree("out", "copy")
    count = sonde_json("info", *files(".*"))["samples"]
    with daemon("--label=version=43", "--push", pyroscope.url, "--max-disk=1") as child:
        wait_for(lambda: not listed()["push"]["waiting"])
        assert listed()["disk"]["dropped"] == 0 and total(pyroscope) == count
        end(child)
    assert {name for name, _, _ in pyroscope.accepted} == {
        "sonde{host=h,version=41}", "sonde{host=h,version=4&2 %}",
        f"sonde{{host={socket.gethostname()}}}"}

    copies = sorted(Path("copy").glob("s-*"))
    pyroscope.accepted.clear()
    sonde("push", "--to", pyroscope.url, "-l", "service_name=shop", "--host=i", copies[0])
    assert {name for name, _, _ in pyroscope.accepted} == {"shop{host=i,version=41}"}
    Path("joined").write_bytes(b"".join(path.read_bytes() for path in copies))
    assert "different labels" in sonde("push", "--to", pyroscope.url, "joined", status=1).stderr


def test_files_wait_while_the_server_is_down(target, tmp_path_factory):
    if not clickhouse.PROGRAM.exists():
        pytest.skip("ClickHouse is not unpacked; `make test` does that")
    server = clickhouse.Server(tmp_path_factory.mktemp("clickhouse"))
    pushing = ["--push", server.url("fleet"), "--label", "env=test"]

    def record_once():
        start("s", target)
        fault(target, PAGES)
        session("stop", "s")

    server.start()
    try:
        with daemon(*pushing) as child:
            record_once()
            wait_for(lambda: files("s", ".pushed"))
            server.stop()
            record_once()
            assert wait_for(lambda: listed()["push"]["error"]) and len(files("s")) == 1
            assert "next try" in end(child)
        # As if the daemon had been killed between a push and its rename.
        pushed, = files("s", ".pushed")
        pushed.rename(str(pushed).replace(".pushed", ""))
        Path("out/junk-20260101T000000.000000Z.sonde").write_text("no recording")
        with daemon(*pushing) as child:
            wait_for(lambda: listed()["push"]["error"])
            server.start()
            wait_for(lambda: not listed()["push"]["waiting"])
            assert "set aside" in end(child)
        assert len(files("s", ".pushed")) == 2 and files("junk", ".refused")
        rows = sonde_json("report", server.url("fleet"), "--label", "env=test")["rows"]
        assert [row["self"] for row in rows if row["symbol"] == "touch"] == [2 * PAGES]
    finally:
        server.stop()


def test_an_outage_behind_pyroscope_costs_no_file(target, pyroscope):
    pyroscope.script = [OUTAGE]
    with daemon("--push", pyroscope.url, "--lines") as child:
        start("s", target)
        fault(target, PAGES)
        session("stop", "s")
        wait_for(lambda: not listed()["push"]["waiting"])
        assert "pushing works again" in end(child)
    assert total(pyroscope) == sonde_json("info", *files("s", ".pushed"))["samples"] >= PAGES


def test_a_wrong_push_is_refused_at_the_start():
    for options in ["--push", "ftp://127.0.0.1"], ["--push=clickhouse://127.0.0.1/x", "--label=!"]:
        sonde("daemon", "--socket=socket", "--dir=out", *options, status=2)


UNIT = (ROOT / "packaging" / "sonde.service.in").read_text()


@pytest.mark.skipif(not IS_ROOT, reason="only root can give capabilities")
def test_the_units_capabilities_reach_another_users_private_program(batches):
    need("setpriv")
    names = re.search("^AmbientCapabilities=(.*)", UNIT, re.M)[1].lower().split()
    wanted = ",".join(["-all", *(name.replace("cap_", "+") for name in names)])
    as_service = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "--nnp",
                  *(f"--{kind}={wanted}" for kind in ("inh-caps", "ambient-caps", "bounding-set"))]
    if run(*as_service, "true", status=None).returncode:
        pytest.skip("this root lacks some of the capabilities")
    os.mkdir("private", 0o700)
    settings = "timebase { frequency: 500 } callstack_sampling { kernel_frames: true }"
    with started(shutil.copy(batches, "private/")) as target, ordinary_user() as (directory, _):
        os.chdir(directory)
        with daemon(before=as_service, program="./sonde") as child:
            start("s", target, settings=settings)
            fault(target, 30000)
            end(child)
        finish(target)
        samples = touched(read_samples(*files("s"), "--no-inline"))
    assert samples and all(sample["stop"] == "root" for sample in samples)
    leaves = [sample["frames"][0] for sample in samples]
    assert any(leaf["kernel"] and leaf["symbol"] for leaf in leaves)
