"""`sonde push` to a stand-in for Pyroscope, which enforces that server's documented rules."""

import base64
import gzip
import http.server
import json
import re
import threading
import time
import urllib.parse
from collections import defaultdict
from pathlib import Path

import pytest
from namesakes import build_helpers
from recording import record
from support import compile_program, sonde, sonde_json

SERIES = re.compile(r"[\w./-]+\{([\w.]+=[^{},=]*,?)*\}")


def varints(data):
    value = shift = 0
    for byte in data:
        value |= (byte & 127) << shift
        shift += 7
        if byte < 128:
            yield value
            value = shift = 0


def fields(data):
    found, at = defaultdict(list), 0

    def take():
        nonlocal at
        start = at
        while data[at] > 127:
            at += 1
        at += 1
        return next(varints(data[start:at]))

    while at < len(data):
        tag, value = take(), take()
        if tag & 7 == 2:
            value, at = data[at:at + value], at + value
        found[tag >> 3].append(value)
    return found


def count_samples(body):
    """The total of the first value. It asserts what the server would refuse or cut."""
    data = gzip.decompress(body)
    profile = fields(data)
    strings = [text.decode() for text in profile[6]]
    assert len(data) <= 2 << 20 and len(profile[2]) <= 16000 and strings[0] == ""
    assert -600 < time.time() - profile[9][0] / 1e9 < 3600
    assert all("-" not in strings[fields(kind)[1][0]] for kind in profile[1])
    assert all(fields(message)[1][0] for message in profile[4] + profile[5])
    total = 0
    for sample in map(fields, profile[2]):
        values = list(varints(sample[2][0]))
        assert len(values) == len(profile[1]) and len(list(varints(sample[1][0]))) <= 1000
        total += values[0]
    return total


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        url = urllib.parse.urlparse(self.path)
        query = urllib.parse.parse_qs(url.query)
        status = self.server.script.pop(0) if self.server.script else 200
        try:
            assert url.path == "/ingest" and query["format"] == ["pprof"]
            assert SERIES.fullmatch(query["name"][0])
            if status == 200:
                self.server.accepted.append((query["name"][0], self.headers, count_samples(body)))
                self.server.bodies.append(body)
        except AssertionError:
            status = 422
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps({"code": "unknown", "message": f"said {status}"}).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as running:
        running.script, running.accepted, running.bodies = [], [], []
        running.url = f"pyroscope://127.0.0.1:{running.server_port}"
        threading.Thread(target=running.serve_forever, args=[0.05]).start()
        yield running
        running.shutdown()


def total(server):
    return sum(count for _, _, count in server.accepted)


def test_a_heap_goes_with_its_live_and_peak_and_without_its_frees(server, allocations):
    sonde("record", "--heap=1", allocations, "phases")
    sonde("push", "--to", server.url, "sonde.data")
    profiles = [fields(gzip.decompress(body)) for body in server.bodies]
    types = {profile[6][fields(kind)[1][0]] for profile in profiles for kind in profile[1]}
    assert {name for name in types if b"samples" not in name} == {b"alloc", b"live", b"peak"}


def test_a_large_profile_arrives_in_pieces_and_once(server):
    program = compile_program("app", "many_stacks.c", "-fno-omit-frame-pointer")
    sonde("record", "-e", "page-faults", "-c", "1", "--call-graph", "fp", "-m", "8M", program)
    server.script = [200, 429, 503]
    failed = json.loads(sonde("push", "--json", "--to", server.url, "sonde.data", status=1).stdout)
    assert failed["retry"] and "said 503" in failed["error"] and len(server.accepted) == 1
    sonde("push", "--to", server.url, "sonde.data", "sonde.data")
    assert total(server) == sonde_json("info")["samples"] > 16000


def test_a_file_that_grows_within_a_step_arrives_whole_and_once(server, scenes):
    record(scenes, "chain", "1.2")
    whole, count = Path("sonde.data").read_bytes(), sonde_json("info")["samples"]
    for size in range(len(whole), 0, -200):
        Path("early").write_bytes(whole[:size])
        if (early := sonde_json("info", "early")["samples"]) < count:
            break
    sonde("push", "--to", server.url, "early")
    assert 0 < total(server) == early < count
    sonde("push", "--to", server.url, "sonde.data", "early", "sonde.data")
    assert total(server) == count


def test_a_deep_stack_keeps_its_leaves(server):
    program = compile_program("app", "many_stacks.c")
    sonde("record", "-e", "page-faults", "-c", "1", "--duration", "0.1", program)
    sonde("push", "--to", server.url, "sonde.data")
    assert total(server) == sonde_json("info")["samples"]


def test_labels_tenant_and_credentials(server, scenes, monkeypatch):
    record(scenes, "chain", "0.05")
    for name, value in [("TENANT", "team"), ("USER", "me"), ("PASSWORD", "secret")]:
        monkeypatch.setenv(f"SONDE_{name}", value)
    assert "cannot take" in sonde("push", "--to", server.url, "-l", "a=b},c=d", "sonde.data",
                                  status=1).stderr
    sonde("push", "--to", server.url, "--host", "h 1", "-l", "service_name=shop", "-l", "a=b&c",
          "sonde.data")
    name, headers, _ = server.accepted[0]
    assert name == "shop{host=h 1,a=b&c}" and headers["X-Scope-OrgID"] == "team"
    assert base64.b64decode(headers["Authorization"].split()[1]) == b"me:secret"


def test_a_refused_profile_is_not_worth_retrying(server, scenes):
    record(scenes, "chain", "0.05")
    server.script = [422]
    failed = json.loads(sonde("push", "--json", "--to", server.url, "sonde.data", status=1).stdout)
    assert not failed["retry"] and "said 422" in failed["error"]


def push(server, *options, **run_options):
    return json.loads(sonde("push", "--json", "--to", server.url, *options, "sonde.data",
                            **run_options).stdout)


def test_a_push_that_differs_is_sent_or_refused_and_never_counts_twice(server, scenes, monkeypatch):
    record(scenes, "chain", "0.05")
    count, first = sonde_json("info")["samples"], ["--host=h", "-l", "env=prdo", "-l", "v=1"]
    assert push(server, *first)["sent"]
    again = push(server, "-l", "v=1", "-l", "env=prdo", "-l", "host=h")
    assert again["pushed"] and not again["sent"]
    assert "nothing was sent" in sonde("push", "--to", server.url, *first, "sonde.data").stderr
    mended = ["--host=h", "-l", "env=prod", "-l", "v=1"]
    for options in mended, first[1:], first[:3], [*first, "-l", "more=1"]:
        refused = push(server, *options, status=1)
        assert not (refused["pushed"] or refused["sent"] or refused["retry"])
        assert "sonde{host=h,env=prdo,v=1}" in refused["error"]
    assert total(server) == count
    assert push(server, *first, "-l", "service_name=shop")["sent"]
    assert push(server, *mended, "--force")["sent"]
    assert not push(server, *mended, "--force")["sent"] and not push(server, *mended)["sent"]
    monkeypatch.setenv("SONDE_USER", "another")
    assert "another" not in push(server, *first, status=1)["error"].replace("use another", "")
    monkeypatch.setenv("SONDE_TENANT", "another")
    assert push(server, *first)["sent"]
    totals = defaultdict(int)
    for name, headers, samples in server.accepted:
        totals[name, headers["X-Scope-OrgID"]] += samples
    assert list(totals.values()) == [count] * 4


def test_a_namesake_has_its_file_though_the_other_was_not_sampled(server):
    build_helpers()
    record("./app", "0.1", "0")
    sonde("push", "--to", server.url, "sonde.data")
    texts = {text for body in server.bodies for text in fields(gzip.decompress(body))[6]}
    assert {b"helper (a.c)", b"main"} <= texts
