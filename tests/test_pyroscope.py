"""`sonde push` to a stand-in for Pyroscope, which refuses as that server's source does."""

import base64
import gzip
import json
import re
import time
import urllib.parse
from collections import defaultdict
from pathlib import Path

import made_up
import mock_server
import pytest
from namesakes import build_helpers
from recording import record
from support import compile_program, sonde, sonde_json

SERIES = re.compile(r"[\w./-]+\{((?!__name__=)[\w.]+=[^{},=]*,?)*\}", re.ASCII)
PUSH_FAILED = "pushing IngestInput-pprof failed "
OUTAGE = 422, PUSH_FAILED + "unavailable: service is unavailable"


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


def go_time(seconds):
    return time.strftime("%Y-%m-%d %H:%M:%S +0000 UTC", time.gmtime(seconds))


def decode(body):
    profile = fields(gzip.decompress(body))
    return profile, [text.decode() for text in profile[6]]


def count_samples(body):
    """The total of the first value. It asserts what the server would refuse or cut."""
    profile, strings = decode(body)
    when, now = profile[9][0] / 1e9, time.time()
    assert now - 3600 < when < now + 600, (
        f"is outside of ingestion window (profile timestamp: {go_time(when)}, the ingestion "
        f"window starts at {go_time(now - 3600)} and ends at {go_time(now + 600)})")
    assert len(gzip.decompress(body)) <= 2 << 20, "exceeds the size limit"
    assert len(profile[2]) <= 16000, "exceeds the samples count limit"
    assert strings[0] == "" and all("-" not in strings[fields(kind)[1][0]] for kind in profile[1])
    assert all(fields(message)[1][0] for message in profile[4] + profile[5])
    total = 0
    for sample in map(fields, profile[2]):
        values = list(varints(sample[2][0]))
        assert len(values) == len(profile[1]) and len(list(varints(sample[1][0]))) <= 1000
        total += values[0]
    return total


def ingest(request, body):
    """The status and the message. A server's `script` gives them for the next requests."""
    server, url = request.server, urllib.parse.urlparse(request.path)
    query = urllib.parse.parse_qs(url.query)
    if url.path != "/ingest":
        return 404, "page not found"
    if not SERIES.fullmatch(query["name"][0]):
        return 400, "name: character is not allowed"
    if query["format"] != ["pprof"]:
        return 422, "it is read as folded text"
    status = server.script.pop(0) if server.script else 200
    if status != 200:
        return status if isinstance(status, tuple) else (status, f"said {status}")
    try:
        server.accepted.append((query["name"][0], request.headers, count_samples(body)))
    except AssertionError as fault:
        return 422, f"{PUSH_FAILED}invalid_argument: profile with labels '{query['name']}' {fault}"
    server.bodies.append(body)
    return 200, ""


def answer(request, body):
    status, message = ingest(request, body)
    return status, json.dumps({"code": "unknown", "message": message}).encode()


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    with mock_server.serve("pyroscope", answer) as running:
        yield running


def dated(samples, age_seconds=60):
    start_wall_ns = time.time_ns() - age_seconds * 10**9
    return made_up.write("sonde.data", [f"property\tstart_ns\t{made_up.START_NS}",
                                        f"property\tstart_wall_ns\t{start_wall_ns}", *samples])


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
    sonde("push", "--to", server.url, "--lines", "sonde.data", "sonde.data")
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


@pytest.mark.parametrize("refusal", [
    OUTAGE, (422, PUSH_FAILED + "deadline_exceeded: context deadline exceeded"),
    (422, "what a later version says"), (400, "no org id"), 401, 500])
def test_a_fault_of_the_servers_is_worth_retrying(server, refusal):
    dated([made_up.sample(seconds * 1000, ["main"]) for seconds in (0, 10, 20)])
    server.script = [200, refusal]
    assert push(server, status=1)["retry"] and total(server) == 1
    assert push(server)["pushed"] and total(server) == 3


@pytest.mark.parametrize("age_seconds, may_pass", [(7200, False), (-7200, True)])
def test_only_time_that_is_to_come_mends_a_refusal(server, age_seconds, may_pass):
    dated([made_up.sample(0, ["main"])], age_seconds)
    failed = push(server, "-l", "long=" + "x" * 400, status=1)
    assert failed["retry"] == may_pass and "invalid_argument" in failed["error"]


@pytest.mark.parametrize("label", ["service_name=my shop", "service_name=a:b", "service_name=",
                                   "service_name=caf\u00e9", "__name__=x", "a=" + "x" * 2049])
def test_a_label_that_it_would_reject_is_refused_at_once(server, label):
    dated([made_up.sample(0, ["main"])])
    assert "cannot take" in push(server, "-l", label, status=1)["error"]
    assert "cannot take" in sonde("daemon", "--socket=socket", "--dir=out", "--push", server.url,
                                  "--label", label, status=2).stderr


def types_of(body):
    """All that the server names a profile type after."""
    profile, strings = decode(body)
    return tuple(strings[fields(kind)[part][0]] for kind in profile[1] + profile[11]
                 for part in (1, 2))


def test_every_step_has_the_same_types(server):
    dated([made_up.sample(0, ["main"]), made_up.sample(20000, ["main"], event="off-cpu"),
           made_up.sample(40000, ["main"], event="page-faults")])
    push(server)
    assert len(server.bodies) == 3 and len(set(map(types_of, server.bodies))) == 1


def test_so_has_every_file_of_one_configuration(server, scenes):
    for period in 100_000, 10**12:
        sonde("record", "-e", f"cpu-clock/period={period}/,page-faults/period=1/", scenes, "chain",
              "0.02")
        push(server)
    [types] = set(map(types_of, server.bodies))
    assert types[-2:] == ("cpu", "nanoseconds") and not sonde_json("info")["events"][0]["samples"]


def stacks_with_lines(body):
    profile, strings = decode(body)
    functions = {one[1][0]: (strings[one[2][0]], Path(strings[one[4][0]]).name)
                 for one in map(fields, profile[5])}
    lines = {one[1][0]: [(*functions[line[1][0]], *line[2]) for line in map(fields, one[4])]
             for one in map(fields, profile[4])}
    return [tuple(line for location in varints(one[1][0]) for line in lines[location])
            for one in map(fields, profile[2])]


def test_lines_bring_inlined_frames_too(server):
    record(compile_program("app", "inlined.c", "-g"), "0.1")
    assert push(server, "--lines")["sent"] and not push(server)["sent"]
    assert total(server) == sonde_json("info")["samples"]
    assert (("innermost", "inlined.c", 14), ("middle", "inlined.c", 20),
            ("hidden", "inlined.c", 26), ("main", "inlined.c", 31)) in {
        stack[:4] for body in server.bodies for stack in stacks_with_lines(body)}
