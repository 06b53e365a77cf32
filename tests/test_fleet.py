"""`sonde push` to a real ClickHouse, and the readers on what it holds."""

import json
import os
import shutil
from collections import Counter
from pathlib import Path

import clickhouse
import pytest
from recording import record
from namesakes import build_helpers, totals
from support import SONDE, compile_program, read_samples, run, sonde, sonde_json

HOSTILE = "x' OR 1=1 --\\\t\"é&since=0"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    if not clickhouse.PROGRAM.exists():
        pytest.skip("ClickHouse is not unpacked: run `make clickhouse`")
    running = clickhouse.Server(tmp_path_factory.mktemp("clickhouse"))
    running.start()
    yield running
    running.stop()


@pytest.fixture(scope="module")
def recordings(scenes, tmp_path_factory):
    directory = tmp_path_factory.mktemp("fleet")
    record(scenes, "chain", "0.2", output=directory / "a")
    record(scenes, "threads", "it's", "b\\", output=directory / "b")
    return directory / "a", directory / "b"


def folded(*inputs, **options):
    """Counts by the names of the test program's own frames, which need no local debug files."""
    text = sonde("export", "--format", "folded", "--no-inline", *inputs, **options).stdout
    return Counter({line.rsplit(" ", 1)[0]: int(line.rsplit(" ", 1)[1])
                    for line in text.splitlines()})


def test_a_fleet_reads_as_its_files_do_however_often_they_are_pushed(server, recordings):
    url = server.url("whole")
    sonde("push", "--to", url, *recordings)
    shutil.copy(recordings[0], "copy")
    sonde("push", "--to", url, "copy", *recordings)
    assert folded("-i", url) == folded(*recordings)
    ours, theirs = sonde_json("info", "-i", url), sonde_json("info", *recordings)
    assert (ours["samples"], ours["stops"]) == (theirs["samples"], theirs["stops"])
    assert sonde_json("report", url)["rows"][0] == sonde_json("report", *recordings)["rows"][0]


def test_a_file_that_has_grown_replaces_its_prefix(server, scenes):
    record(scenes, "chain", "0.9")
    whole = Path("sonde.data").read_bytes()
    for size in range(len(whole) - 100, 0, -100):
        Path("prefix").write_bytes(whole[:size])
        if sonde_json("info", "prefix")["samples"] < sonde_json("info")["samples"]:
            break
    assert sonde_json("info", "prefix")["samples"]
    sonde("push", "--to", server.url("grown"), "prefix", "sonde.data", "prefix")
    assert folded(server.url("grown")) == folded("sonde.data")
    assert "longer copy" in sonde("push", "--to", server.url("grown"), "-l", "v=2", "prefix",
                                  status=1).stderr
    assert not folded(server.url("grown") + "?v=2")


def test_a_push_with_other_labels_replaces_the_earlier_one(server, recordings):
    url = server.url("mended")
    for wrong, right in ("prod", "prdo"), ("prdo", "prod"), ("prod", "prdo"):
        sonde("push", "--to", url, "-l", f"env={right}", "--host", right, recordings[0])
        assert folded(f"{url}?env={right}&host={right}") == folded(url) == folded(recordings[0])
        assert not folded(f"{url}?env={wrong}")
    server.query("OPTIMIZE TABLE mended.samples")
    assert folded(f"{url}?env=prdo") == folded(url) == folded(recordings[0])


def test_labels_hosts_and_times_choose_samples_and_stay_data(server, recordings):
    url = server.url("labelled")
    sonde("push", "--to", url, "--host", "one", "-l", "env=prod", "-l", "v=1", recordings[0])
    sonde("push", "--to", url, "--host", HOSTILE, "-l", f"env={HOSTILE}", "-l", "v=1",
          recordings[1])
    first, second = folded(recordings[0]), folded(recordings[1])
    assert folded(url, "--label", "env=prod") == folded(f"{url}?host=one&v=%31") == first
    assert folded(url, "--label", f"env={HOSTILE}") == folded(url, "--label", f"host={HOSTILE}")
    assert folded(url, "--label", f"env={HOSTILE}") == second
    assert folded(f"{url}?since=1h", "--label", "v=1") == first + second
    assert not folded(url, "--until", "1h") and not folded(url, "--since", "2099-01-01T00:00Z")
    sonde("diff", f"{url}?host=one", f"{url}?v=1")


def test_four_shards_through_an_outage_match_an_unsharded_run(server):
    program = compile_program("app", "plugin.c")
    command = ["sh", "-c", f"for i in $(seq 40); do {program}; done"]
    url = server.url("sharded")
    for shard in range(4):
        record(*command, options=["--shards", 4, "--shard", shard], output=f"{shard}")
    sonde("push", "--to", url, "--host", "h0", "0")
    server.stop()
    refused = json.loads(sonde("push", "--json", "--to", url, "1", status=1).stdout)
    server.start()
    assert (refused["pushed"], refused["retry"]) == (False, True)
    for shard in range(4):
        sonde("push", "--to", url, "--host", f"h{shard}", f"{shard}")

    def in_plugin(*inputs):
        return sonde_json("info", "--symbol", "in_plugin", *inputs)["samples"]

    assert in_plugin(url) == 4 * in_plugin("0", "1", "2", "3")
    record(*command, output="unsharded")
    # Each host has 40 equal processes, a quarter of them drawn: the estimate's deviation is 14%.
    assert 0.4 < in_plugin(url) / (4 * in_plugin("unsharded")) < 1.6


def test_the_schema_works_under_distributed_tables(server, recordings):
    for database in ("left", "right"):
        sonde("push", "--to", server.url(database), recordings[0])
    server.query("CREATE DATABASE spread")
    for table, key in [("functions", "id"), ("stacks", "id"), ("samples", "recording")]:
        for database in ("left", "right"):
            server.query(f"TRUNCATE TABLE `{database}`.{table}")
        server.query(f"CREATE TABLE spread.{table} AS `left`.{table} "
                     f"ENGINE = Distributed(pair, '', {table}, intHash32({key}))")
    sonde("push", "--to", server.url("spread"), *recordings, *recordings)
    assert all(int(server.query(f"SELECT count() FROM `{database}`.stacks"))
               for database in ("left", "right"))
    assert folded(server.url("spread")) == folded(*recordings)


def test_tls_and_credentials(server, recordings):
    url = f"clickhouse+https://127.0.0.1:{server.https}/guarded"
    Path("secret").write_text(f"guarded:{clickhouse.PASSWORD}\r\n")
    trusting = {**os.environ, "SONDE_CA_FILE": str(server.certificate)}
    assert "certificate" in sonde("push", "--to", url, recordings[0], status=1).stderr
    wrong = sonde("push", "--to", url, recordings[0], status=1,
                  env={**trusting, "SONDE_USER": "guarded", "SONDE_PASSWORD": "mistaken"}).stderr
    assert "password" in wrong and "mistaken" not in wrong
    sonde("push", "--to", url, recordings[0], env={**trusting, "SONDE_CREDENTIALS_FILE": "secret"})
    by_variables = {**trusting, "SONDE_USER": "guarded", "SONDE_PASSWORD": clickhouse.PASSWORD}
    assert folded(url, env=by_variables) == folded(recordings[0])


def test_the_ca_file_replaces_the_systems_authorities(server, recordings):
    if run("unshare", "-rm", "true", status=None).returncode:
        pytest.skip("the system's authorities can be changed only in a mount namespace")
    Path("system").mkdir()
    shutil.copy(server.certificate, "system/test.pem")
    run("openssl", "rehash", "system")
    shutil.copy(server.certificate, "system/ca-certificates.crt")
    run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=other",
        "-keyout", "key", "-out", "other")
    push = ["unshare", "-rm", "sh", "-c", 'mount --bind system /etc/ssl/certs && exec "$@"', "-",
            SONDE, "push", "--to", f"clickhouses://127.0.0.1:{server.https}/tls", recordings[0]]
    run(*push)
    assert "certificate" in run(*push, env={**os.environ, "SONDE_CA_FILE": "other"},
                                status=1).stderr


@pytest.mark.parametrize("ending", [
    "?password=hidden", "?env=a&user=hidden", "?PassWord=hidden", "?p%61ssword=hidden",
    "?password%3Dhidden", "&password=hidden", "?a=b;api_key=hidden", "#access_token=hidden"])
def test_credentials_in_a_url_are_refused_unseen(server, recordings, ending):
    url = server.url("whole") + ending
    for arguments in (["report", url], ["diff", recordings[0], url], ["push", "--to", url, "a"],
                      ["info", url.replace("clickhouse", "http")],
                      ["daemon", "--socket=s", "--dir=d", "--push", url]):
        done = sonde(*arguments, status=2)
        assert "SONDE_PASSWORD" in done.stderr and "hidden" not in done.stdout + done.stderr


@pytest.mark.parametrize("arguments, status, cause", [
    (["push", "file"], 2, "--to"),
    (["push", "--to", "http://127.0.0.1:1/db", "file"], 2, "neither clickhouse://"),
    (["push", "--to", "clickhouse://me:hidden@127.0.0.1:1/db", "file"], 2, "credentials"),
    (["push", "--to", "clickhouse://127.0.0.1:1/a;b", "file"], 2, "database"),
    (["push", "--to", "clickhouse://127.0.0.1:1/db", "-l", "a b=c", "file"], 2, "KEY=VALUE"),
    (["push", "--to", "clickhouse://127.0.0.1:1/db", "/bin/sh"], 1, "not a Sonde recording"),
    (["report", "clickhouse://127.0.0.1:1/db?since=soon"], 2, "'soon' is not an age"),
    (["report", "--label", "a=b", "file"], 2, "clickhouse://"),
])
def test_mistakes_get_one_line(arguments, status, cause):
    lines = sonde(*arguments, status=status).stderr.splitlines()
    assert len(lines) == 1 and cause in lines[0] and "hidden" not in lines[0]


def test_namesakes_stay_apart_across_builds(server):
    for output, is_padded in ("old", False), ("new", True):
        build_helpers(is_padded=is_padded)
        record("./app", "0.1", "0.05", output=output)
    url = server.url("namesakes")
    sonde("push", "--to", url, "old", "new")
    assert list(totals("helper", url)) == ["a.c", "b.c"]
    assert totals("helper", url) == totals("helper", "old", "new")


def test_lines_and_inlined_frames_read_back_and_never_count_twice(server):
    record(compile_program("app", "inlined.c", "-g"), "0.1")
    url = server.url("lines")
    sonde("push", "--lines", "--to", url, "sonde.data", "sonde.data")

    def stacks(*inputs):
        counts = Counter()
        for one in read_samples(*inputs):
            counts[tuple((frame["symbol"], frame["file"], frame["line"], frame["inlined"])
                         for frame in one["frames"]
                         if frame["module"] == os.path.abspath("app"))] += one.get("count", 1)
        return counts

    expected, plain = stacks("sonde.data"), stacks("sonde.data", "--no-inline")
    assert any(stack[0][0] == "innermost" for stack in expected if stack)
    assert "count twice" in sonde("push", "--to", url, "sonde.data", status=1).stderr
    os.rename("app", "moved")
    assert stacks(url) == expected
    assert {frame[0] for stack in stacks(url, "--no-inline") for frame in stack} == {
        frame[0] for stack in plain for frame in stack}


def test_a_heap_has_the_bytes_of_its_file_also_after_a_push_of_a_prefix(server, allocations):
    def amounts(source):
        return {(row["event"], row["symbol"]): (row["self_period"], row["total_period"])
                for row in sonde_json("report", "--no-inline", source)["rows"] if row["symbol"]}

    sonde("record", "--heap=2k", "--repeat", "2", allocations, "phases")
    # Without its last chunk, which is the mark of a clean end.
    Path("prefix").write_bytes(Path("sonde.data").read_bytes()[:-16])
    sonde("push", "--to", server.url("heap"), "prefix")
    assert amounts(server.url("heap"))["live", "late"][0] == 5 << 20
    sonde("push", "--to", server.url("heap"), "sonde.data", "sonde.data")
    pushed = amounts(server.url("heap"))
    assert (pushed["live", "late"][0], pushed["peak", "early"][0]) == (10 << 20, 6 << 20)
    assert pushed == amounts("sonde.data")
    assert {event["name"]: event["unit"] for event in sonde_json("info", server.url("heap"))[
        "events"]} == {"alloc": "bytes", "live": "bytes", "peak": "bytes"}
