"""`sonde script -F`, beside perf's."""

import pytest

from perf_files import perf_record, perf_script
from support import compile_program, sonde


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Without PIE, since perf gives a process's addresses and Sonde a module's."""
    directory = tmp_path_factory.mktemp("fields")
    program = compile_program(directory / "app", "two_leaves.c", "-no-pie")
    for name, options in [("flat", []), ("chains", ["-g"])]:
        perf_record(directory / name, "-e", "cpu-clock:u", "--sample-cpu", *options, program, "20")
    return directory


def ours(path, *options):
    return [line.split() for line in sonde("script", path, *options).stdout.splitlines()
            if line.strip()]


@pytest.mark.parametrize("name", ["flat", "chains"])
@pytest.mark.parametrize("fields", ["comm,pid,tid,cpu,time,event", "period,pid", "tid"])
def test_a_sample_without_frames_is_perfs_line(files, name, fields):
    assert ours(files / name, "-F", fields) == perf_script(files / name, fields)


@pytest.mark.parametrize("fields", ["ip,sym", "time,ip,sym,symoff,dso", "+pid", "-period,-dso"])
def test_frames_have_perfs_columns(files, fields):
    def in_leaf(lines):
        return [line for line in lines if any("first_leaf" in word for word in line)]

    assert in_leaf(ours(files / "flat", "-F", fields)) == in_leaf(
        perf_script(files / "flat", fields)) != []


def test_a_stack_has_a_line_for_each_frame(files):
    lines = ours(files / "chains", "-F", "comm,sym")
    assert lines[0] == ["app"] and ["first_leaf"] in lines
    assert ours(files / "chains", "-F", "+srcline") == ours(files / "chains", "--lines")


@pytest.mark.parametrize("options, said", [
    (["-F", "brstack"], "none of the fields comm, pid"), (["-F", "comm,+pid"], "either"),
    (["-F", ""], "none of"), (["-F", "tid", "-F", "-tid"], "no field"),
    (["-F", "tid", "--json"], "exclude")])
def test_wrong_fields_are_refused(options, said):
    assert said in sonde("script", *options, status=2).stderr
