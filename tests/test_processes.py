"""Which process: command lines and titles, and attaching by name or with descendants."""

import os
import shutil
import subprocess
from collections import Counter
from contextlib import contextmanager

import pytest

from support import SONDE, compile_program, read_samples, sonde, sonde_json


@pytest.fixture(scope="module")
def titled(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("titled") / "titled", "titled.c")


def test_the_tree_of_a_build(titled):
    sonde("record", "sh", "-c", f"{titled} 0.3 slow.c & ({titled} 0.1 fast.c; true) & wait")
    rows = sonde_json("ps")["rows"]
    assert [row["depth"] for row in rows] == [0, 1, 1, 2]
    shell, slow, subshell, fast = rows
    assert [row["parent"] for row in rows] == [None, shell["pid"], shell["pid"], subshell["pid"]]
    assert (slow["cmdline"], fast["cmdline"]) == (f"{titled} 0.3 slow.c", f"{titled} 0.1 fast.c")
    assert subshell["cmdline"] == shell["cmdline"] and shell["cmdline"].startswith("sh -c ")
    counts = Counter(sample["pid"] for sample in read_samples("sonde.data"))
    assert all(row["samples"] == counts[row["pid"]] for row in rows)
    assert shell["total_period"] == sum(row["self_period"] for row in rows)
    first = sonde_json("report", "--sort", "cmdline")["rows"][0]
    assert first["cmdline"] == slow["cmdline"] and first["self"] > 0.9 * slow["samples"]
    assert "slow.c" in sonde("report", "--tree", "--sort", "cmdline").stdout
    assert "fast.c" not in sonde("ps", "--percent-limit", 50).stdout.split("wait")[-1]


def test_titles_that_a_process_sets(titled):
    sonde("record", titled, 0.4, "room for the titles", "db: SELECT", "db: \x1b[2JVACUUM")
    rows = {row["cmdline"]: row["self"] for row in sonde_json("report", "-s", "cmdline")["rows"]}
    assert rows["db: SELECT"] > 20 and rows["db: \x1b[2JVACUUM"] > 20
    assert sonde_json("ps")["rows"][0]["cmdline"] == "db: \x1b[2JVACUUM"
    assert "\x1b" not in sonde("ps").stdout + sonde("report", "-s", "cmdline").stdout


@contextmanager
def family(program):
    """Three generations, which each spin when they are given a byte."""
    with subprocess.Popen([program, "0.05", "family"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, bufsize=0) as parent:
        yield parent, [int(parent.stdout.readline()) for _ in range(3)]


def sampled_pids(parent, *options):
    with subprocess.Popen([SONDE, "record", "--ready-fd", "1", *map(str, options)],
                          stdout=subprocess.PIPE) as recorder:
        assert recorder.stdout.readline()
        parent.stdin.write(b"xxx")
        for _ in range(3):
            parent.stdout.readline()
        parent.stdin.close()
    assert recorder.returncode == 0
    return {sample["pid"] for sample in read_samples("sonde.data")}


def test_descendants_that_run_already(titled):
    with family(titled) as (parent, pids):
        assert sampled_pids(parent, "-p", parent.pid, "--descendants") == set(pids)
    assert [(row["pid"], row["parent"], row["depth"]) for row in sonde_json("ps")["rows"]] == [
        (pids[0], os.getpid(), 0), (pids[1], pids[0], 1), (pids[2], pids[1], 2)]
    assert "children" not in [spot["kind"] for spot in sonde_json("info")["blind"]]


def test_pids_as_pgrep_prints_them(titled):
    with family(titled) as (parent, pids):
        assert sampled_pids(parent, "-p", f"{pids[0]}\n{pids[2]}\n") == {pids[0], pids[2]}


def test_a_name_that_is_longer_than_the_kernel_keeps(titled):
    name = f"{os.getpid()} a long name for a server"
    with family(shutil.copy(titled, f"./{name}")) as (parent, pids):
        counted = sonde("stat", "-p", name, "--duration", "10ms").stderr
        assert all(str(pid) in counted for pid in pids)
        assert sampled_pids(parent, "-p", name) == set(pids)
    assert f"there is no process called '{name}'" in sonde("record", "-p", name, status=1).stderr


@pytest.mark.parametrize("words, message", [
    (["-p", "\n"], "the list of processes is empty"), (["--descendants", "true"], "needs -p"),
])
def test_wrong_calls(words, message):
    assert message in sonde("record", *words, status=2).stderr
