"""Who gets a stack. Whole machines are in test_hotplug.py, which has the guest."""

import shutil
from pathlib import Path

import pytest

from attaching import EVERY_FAULT, finish, recorder, started
from recording import record
from support import compile_program, need, read_samples, run, sonde, sonde_json, SANITIZED, SONDE


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("scope") / "naps", "naps.c")


@pytest.fixture(autouse=True)
def programs(built, in_scratch_directory):
    for name in "alpha", "beta", "gamma":
        shutil.copy(built, name)


def with_stacks(samples, key="comm"):
    """The names or pids that have stacks. Samples out of scope must keep all else."""
    for sample in samples:
        if sample["stop"] == "out_of_scope":
            assert not sample["frames"] and sample["time_ns"] and sample["pid"]
            assert sample["cpu"] is not None
    return {sample[key] for sample in samples if sample["frames"]}


@pytest.mark.parametrize("options, expected", [
    (["--cmdline", "al*"], {"alpha"}),
    (["--cmdline", "/*/gamma"], {"gamma"}),
    (["--cmdline", "/alpha"], set()),
    (["--cmdline", "alpha", "--cmdline", "b?ta"], {"alpha", "beta"}),
    (["--exclude-cmdline", "beta"], {"sh", "alpha", "gamma"}),
    (["--cmdline", "*a", "--exclude-cmdline", "gamma"], {"alpha", "beta"}),
    (["--exclude-cmdline", "sh", "--cmdline", "gamma", "--additional-cmdlines", "1"],
     {"alpha", "gamma"}),
])
def test_command_lines(options, expected):
    samples = record("sh", "-c", "./alpha 1 0 30; ./beta 1 0 30; exec $PWD/gamma 1 0 30",
                     options=[*EVERY_FAULT, *options])
    assert {sample["comm"] for sample in samples} == {"sh", "alpha", "beta", "gamma"}
    assert with_stacks(samples) == expected
    assert all(sample["stop"] == "root" for sample in samples
               if sample["frames"] and sample["frames"][0]["symbol"] == "toil")


def test_programs_that_are_gone_at_once_are_judged_too():
    samples = record("sh", "-c", "for i in 1 2 3 4 5 6 7 8 9; do ./alpha; ./beta; done",
                     options=[*EVERY_FAULT, "--cmdline", "alpha"])
    assert with_stacks(samples) == {"alpha"} and len(with_stacks(samples, "pid")) == 9


@pytest.mark.parametrize("flag", ["--pid", "--exclude-pid"])
def test_pids(flag):
    waiting = ["sh", "-c", "echo; read line; exec ./alpha"]
    with started(*waiting) as one, started(*waiting) as two:
        with recorder("-p", f"{one.pid},{two.pid}", flag, one.pid, *EVERY_FAULT) as recording:
            for child in one, two, recording:
                finish(child)
    samples = read_samples("sonde.data")
    assert {sample["pid"] for sample in samples} == {one.pid, two.pid}
    assert with_stacks(samples, "pid") == {one.pid if flag == "--pid" else two.pid}


def test_a_shard_is_stored_and_obeyed():
    samples = record("sh", "-c", "for i in 1 2 3 4 5 6 7 8 9; do ./alpha; done",
                     options=[*EVERY_FAULT, "--shards", "3", "--shard", "2"])
    assert sonde_json("info")["shard"] == {"count": 3, "chosen": 2}
    assert with_stacks(samples, "pid") == {sample["pid"] for sample in samples
                                           if sample["pid"] % 3 == 2}


def test_each_run_draws_its_shard():
    def draw():
        sonde("record", "--shards", 2**31 - 1, "true")
        return sonde_json("info")["shard"]["chosen"]

    assert draw() != draw()


def test_no_binary_is_opened_for_a_process_out_of_scope():
    need("strace")
    if SANITIZED:
        pytest.skip("the leak checker does not work under strace")
    run("strace", "-o", "calls", "-e", "trace=%file", "-e", "signal=none", SONDE, "record",
        *EVERY_FAULT, "--cmdline", "alpha", "sh", "-c", "./al?ha 1 0 30; ./be?a 1 0 30")
    assert "/alpha" in Path("calls").read_text() and "/beta" not in Path("calls").read_text()


@pytest.mark.parametrize("options, complaint", [
    (["--shard", "1"], "--shard needs --shards"),
    (["--shards", "2", "--shard", "2"], "must be below --shards"),
    (["--shards", "0"], "above 0"),
])
def test_refusals(options, complaint):
    assert complaint in sonde("record", *options, "true", status=2).stderr
