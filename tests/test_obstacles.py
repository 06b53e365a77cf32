"""`sonde list`, `sonde doctor`, and what is said when the kernel refuses."""

import errno
import json
import resource

import pytest

from support import ROOT, SONDE, compile_program, run, sonde, sonde_json


@pytest.fixture(scope="module")
def seccomp(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("obstacle") / "seccomp",
                           ROOT / "bench/without_perf_events.c")


def checks(done):
    return {check["name"]: check for check in json.loads(done.stdout)["checks"]}


def test_what_is_listed_opens_and_what_is_not_does_not():
    listed = {event["name"] for event in sonde_json("list", "hw", "sw", "cache")["events"]}
    assert {"cpu-clock", "page-faults"} <= listed
    for name in listed | {"cycles", "LLC-loads"}:
        counters = json.loads(sonde("stat", "--json", "-e", name, "true").stderr)["counters"]
        is_listed = any(name == other or f"/{name}/" in other for other in listed)
        assert any(counter["supported"] for counter in counters) == is_listed


def test_list_takes_a_pattern():
    assert sonde("list", "sw", "m*-faults").stdout.count("-faults") == 2
    assert "no event" in sonde("list", "sw", "nothing").stderr


@pytest.mark.parametrize("code", [errno.EPERM, errno.EACCES, errno.ENOSYS])
def test_seccomp_is_named_whatever_it_answers(seccomp, code):
    denied = ["env", f"DENIED_WITH_ERRNO={code}", seccomp]
    (line,) = run(*denied, SONDE, "stat", "true", status=1).stderr.splitlines()
    assert "seccomp" in line and "paranoid" not in line
    own = checks(run(*denied, SONDE, "doctor", "--json"))["own_processes"]
    assert not own["ok"] and "seccomp" in own["obstacle"] and "PERFMON" in own["remedy"]


def test_descriptors_are_named():
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))

    done = sonde("stat", "-e", ",".join(["faults"] * 40), "true", preexec_fn=limit, status=1)
    assert "descriptors" in done.stderr and "ulimit" in done.stderr
    assert not checks(sonde("doctor", "--json", preexec_fn=limit))["descriptors"]["ok"]
    assert "ok  your own processes\n" in sonde("doctor").stdout
