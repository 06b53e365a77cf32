"""Ranges of time cut waits, and a filter that is given twice combines or is refused."""

import made_up
import pytest
from made_up import MS, START_NS

from support import read_samples, sonde


def write_wait(event="off-cpu"):
    """Work at 0 and at 60 ms, and a wait from 10 to 55 ms."""
    made_up.write("in", [made_up.sample(0, ["main", "work"]),
                         made_up.sample(55 if event == "off-cpu" else 10, ["main", "nap"],
                                        period=45 * MS, event=event),
                         made_up.sample(60, ["main", "work"])])


def taken(*options):
    return [((sample["time_ns"] - START_NS) / MS, sample["period"] / MS)
            for sample in read_samples("in", *options)]


@pytest.mark.parametrize("options, expected", [
    ("--time 1.02,1.04", [(40, 20)]),
    ("--elapsed 0.02,0.04", [(40, 20)]),
    ("--time ,1.03", [(0, 1), (30, 20)]),
    ("--time 1.03,", [(55, 25), (60, 1)]),
    ("--time 1.055,1.06", [(60, 1)]),
    ("--elapsed 0.055,0.06", []),
    ("--time 1.05,1.07 --time 1,1.02", [(0, 1), (20, 10), (55, 5), (60, 1)]),
    ("--time 1.02,1.04 --time 1.03,1.05 --time 1.02,1.04", [(50, 30)]),
    ("--elapsed ,0.001 --elapsed 0.059,", [(0, 1), (60, 1)]),
    ("--time 1.02,1.04 --elapsed 0.03,", [(40, 10)]),
    ("--time 1.02,1.03 --elapsed 0.04,", [])])
def test_a_wait_is_cut_to_the_ranges(options, expected):
    write_wait()
    assert taken(*options.split()) == expected


def test_a_wait_that_is_stamped_at_its_start_stays_so():
    write_wait("sched:sched_switch")
    assert taken("--time", "1.02,1.04") == [(20, 20)]


def test_elapsed_time_counts_from_the_start_of_a_first_wait():
    made_up.write("in", [made_up.sample(500, ["nap"], period=500 * MS, event="off-cpu")])
    assert taken("--elapsed", "0.1,0.3") == [(300, 200)]


@pytest.mark.parametrize("option, values", [
    ("-e", ["a", "b"]), ("--tid", [1, 2]), ("--comm", ["a", "b"]), ("--module", ["a", "b"]),
    ("--symbol", ["a", "b"])])
def test_a_filter_that_is_given_again_takes_more(option, values):
    made_up.write("in", [made_up.sample(tid, [f"{name}|{name}"], event=name, tid=tid, comm=name)
                         for tid, name in enumerate("abc", 1)])
    assert taken(option, values[0], option, values[1]) == [(1, 1), (2, 1)]


@pytest.mark.parametrize("call", [
    "report --since 1h --since 2h", "report --until 1h --until 2h",
    "report --callers a --callers b", "report --callers a --callees b", "annotate -s a -s b",
    "record -G a -G b", "stat -G a -G b"])
def test_a_filter_that_cannot_take_more_is_refused(call):
    assert "only one can be given" in sonde(*call.split(), status=2).stderr
