"""OTLP profiles, decoded by OpenTelemetry's own classes: as a file, and by a stand-in receiver."""

import base64
import gzip
import json
import os
import time
from collections import Counter
from pathlib import Path

import made_up
import mock_server
import pytest
from recording import record
from support import ROOT, compile_program, read_samples, run, sonde, sonde_json
from test_export_tools import own_stacks, without_semicolons
from test_pyroscope import dated, push

PYTHON = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "sonde/otlp/bin/python")
pytestmark = pytest.mark.skipif(not PYTHON.exists(),
                                reason="opentelemetry-proto is not installed: run `make otlp`")


class Table:
    """It holds to the protocol's rules: row 0 is empty, and no row is a repeat or unused."""

    def __init__(self, rows):
        self.rows, self.used = rows, {0}
        assert len({json.dumps(row) for row in rows}) == len(rows)
        assert not rows[0] or all(value in (0, "0", []) for value in rows[0].values())

    def __getitem__(self, index):
        assert index >= 0
        self.used.add(index)
        return self.rows[index]


class Message:
    def __init__(self, data):
        decoded = json.loads(run(PYTHON, "-I", ROOT / "tests/otlp_decoder.py", input=data,
                                 text=False).stdout)
        [link] = decoded["dictionary"].pop("link_table")
        assert [base64.b64decode(id) for id in link.values()] == [bytes(16), bytes(8)]
        self.tables = {name.removesuffix("_table"): Table(rows)
                       for name, rows in decoded["dictionary"].items()}
        self.text = self.tables["string"]
        [resource] = decoded["resource_profiles"]
        pairs = resource["resource"]["attributes"]
        self.resource = {pair["key"]: pair["value"]["string_value"] for pair in pairs}
        assert len(self.resource) == len(pairs)
        self.profiles = [self.profile(one) for one in resource["scope_profiles"][0]["profiles"]]
        assert all(len(table.used) == len(table.rows) for table in self.tables.values())

    def attributes(self, owner):
        rows = [self.tables["attribute"][index] for index in owner["attribute_indices"]]
        found = {self.text[row["key_strindex"]]: [*row["value"].values()][0] for row in rows}
        assert len(found) == len(rows)
        return found

    def frames(self, location):
        mapping = self.tables["mapping"][location["mapping_index"]]
        for line in location["lines"]:
            function = self.tables["function"][line["function_index"]]
            name, symbol, file = (self.text[function[f"{key}_strindex"]]
                                  for key in ("name", "system_name", "filename"))
            yield {"name": name, "symbol": symbol, "file": file or None,
                   "line": int(line["line"]) or None,
                   "module": self.text[mapping["filename_strindex"]],
                   "address": int(location["address"]), **self.attributes(mapping),
                   **self.attributes(location)}

    def sample(self, sample):
        stack = self.tables["stack"][sample["stack_index"]]["location_indices"]
        return {"frames": [frame for index in stack
                           for frame in self.frames(self.tables["location"][index])],
                "values": [*map(int, sample["values"])],
                "times": [*map(int, sample["timestamps_unix_nano"])], **self.attributes(sample)}

    def profile(self, profile):
        samples, start = [*map(self.sample, profile["samples"])], int(profile["time_unix_nano"])
        assert len({(one["stack_index"], *one["attribute_indices"])
                    for one in profile["samples"]}) == len(samples)
        assert (all(len(one["times"]) == len(one["values"]) for one in samples)
                or all(not one["times"] and len(one["values"]) == 1 for one in samples))
        assert all(0 <= when - start < int(profile["duration_nano"])
                   for one in samples for when in one["times"])
        assert len(base64.b64decode(profile["profile_id"])) == 16
        types = {key: (self.text[profile[key]["type_strindex"]],
                       self.text[profile[key]["unit_strindex"]])
                 for key in ("sample_type", "period_type")}
        return {"samples": samples, "start": start, "id": profile["profile_id"], **types,
                "total": sum(sum(one["values"]) for one in samples), **self.attributes(profile)}


def exported(path, *options):
    return Message(sonde("export", "--format", "otlp", path, *options, text=False).stdout)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    directory = tmp_path_factory.mktemp("otlp")
    record(compile_program(directory / "app", "inlined.c", "-g"), "0.1", output=directory / "data")
    return directory / "data"


def test_a_file_has_every_sample_with_its_time_thread_and_lines(recorded):
    message = exported(recorded)
    [profile] = message.profiles
    assert profile["sample_type"] == ("cpu", "nanoseconds")
    assert message.resource["service.name"] == "app"
    assert abs(profile["start"] / 1e9 - recorded.stat().st_mtime) < 300
    samples, app = read_samples(recorded), str(recorded.parent / "app")

    def own(frames, key):
        return [(frame[key], frame["file"], frame["line"]) for frame in frames
                if frame["module"] == app]

    assert sorted((when - profile["start"], value, int(one["thread.id"]), one["thread.name"],
                   own(one["frames"], "name"))
                  for one in profile["samples"]
                  for when, value in zip(one["times"], one["values"])) == [
        (one["time_ns"] - samples[0]["time_ns"], one["period"], one["tid"], one["comm"],
         own(one["frames"], "symbol")) for one in samples]
    frames = [frame for one in profile["samples"] for frame in one["frames"]]
    leaf = next(frame for frame in frames if frame["name"] == "innermost")
    assert leaf["process.executable.build_id.gnu"] in run("readelf", "-n", app).stdout
    assert leaf["profile.frame.type"] == "native"
    assert all(frame["address"] < 1 << 48 for frame in frames)


def test_each_event_is_a_profile_and_losses_are_told():
    message = exported(dated([made_up.sample(0, ["main"]), "lost\t5",
                              made_up.sample(1, ["main"], 70, "off-cpu"),
                              made_up.sample(2, ["main"], 3, "page-faults")]))
    assert [(*one["sample_type"], one["total"]) for one in message.profiles] == [
        ("cpu", "nanoseconds", made_up.MS), ("off_cpu", "nanoseconds", 70),
        ("page_faults", "count", 3)]
    assert "5 samples lost" in message.profiles[0]["sonde.caveats"]
    assert not exported("sonde.data", "--comm", "nobody").profiles


def test_counts_without_times_keep_their_stacks_and_markers():
    Path("folded").write_bytes(b"main;f(int) 70\nmain;caf\xc3 5\n[copy_ended];f(int) 2\n")
    [profile] = exported("folded", "--weight", "samples").profiles
    stacks = Counter()
    for one in profile["samples"]:
        stacks[tuple(frame["name"] for frame in reversed(one["frames"]))] += sum(one["values"])
    assert without_semicolons(stacks) == own_stacks("folded")
    assert profile["sample_type"] == ("samples", "count")


def with_length(field, data):
    return bytes([field << 3 | 2, len(data)]) + data


def receive(request, body):
    """As the Collector's otlpreceiver does. A refusal is a google.rpc.Status."""
    server = request.server
    if not request.path.endswith("/profiles"):
        return 404, b"404 page not found"
    if request.headers["Content-Type"] != "application/x-protobuf":
        return 415, b"unsupported media type"
    status, answer = server.script.pop(0) if server.script else (200, b"")
    if status == 200:
        is_gzipped = request.headers["Content-Encoding"] == "gzip"
        server.accepted.append((request.path, gzip.decompress(body) if is_gzipped else body))
    return status, answer


@pytest.fixture
def receiver(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    with mock_server.serve("otlp", receive) as running:
        yield running


def test_a_push_has_labels_and_lines_and_arrives_once(receiver, recorded):
    words = ["push", "--to", receiver.url, "--lines", "--host=h", "-l", "service_name=my shop",
             "-l", "env=a,b", recorded]
    sonde(*words, recorded)
    assert {path for path, _ in receiver.accepted} == {"/v1development/profiles"}
    messages = [Message(body) for _, body in receiver.accepted]
    assert messages[0].resource == {"service.name": "my shop", "host.name": "h", "env": "a,b"}
    profiles = [profile for message in messages for profile in message.profiles]
    assert sum(one["total"] for one in profiles) == sum(one["period"]
                                                        for one in read_samples(recorded))
    assert ("innermost", 14) in {(frame["name"], frame["line"]) for profile in profiles
                                 for one in profile["samples"] for frame in one["frames"]}


def test_an_outage_is_retried_and_a_refusal_is_not(receiver):
    dated([made_up.sample(seconds * 1000, ["main"]) for seconds in (0, 10)])
    receiver.url += "/api/default/v1/profiles"
    receiver.script = [(200, b""), (503, b"\x08\x0e" + with_length(2, b"queue is full")),
                       (400, b"\x08\x03" + with_length(2, b"bad data"))]
    failed, refused = push(receiver, status=1), push(receiver, status=1)
    assert failed["retry"] and failed["error"].endswith("503: queue is full")
    assert not refused["retry"] and refused["error"].endswith("400: bad data")
    assert push(receiver)["sent"]
    assert [path for path, _ in receiver.accepted] == ["/api/default/v1/profiles"] * 2
    [first], [second] = (Message(body).profiles for _, body in receiver.accepted)
    assert first["id"] != second["id"] and 0 < time.time() - second["start"] / 1e9 < 3600


def test_a_partial_success_is_told_and_not_sent_again(receiver):
    dated([made_up.sample(seconds * 1000, ["main"]) for seconds in (0, 10, 20)])
    receiver.script = [(200, with_length(1, with_length(2, b"only a warning"))),
                       (200, with_length(1, b"\x08\x01" + with_length(2, b"too old")))]
    failed = push(receiver, status=1)
    assert not failed["retry"] and "dropped 1 profile of a request: too old" in failed["error"]
    assert not push(receiver)["sent"] and len(receiver.accepted) == sonde_json("info")["samples"]
