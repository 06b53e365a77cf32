"""The verdicts of `sonde diff`. bench/bench_diff.py counts them on real runs."""

import json
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from made_up import CHANGE_EXEC, CHANGE_EXIT, PID, command_runs, mixed, sample, write
from support import sonde

PASSED, REGRESSED, UNKNOWN = "passed", "regressed", "could not compare"
TWO = {"parse": 500, "emit": 500}
FIVE = {"parse": 290, "hash": 250, "sort": 200, "emit": 160, "copy": 100}
WORK = ["sh", "-c", "i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done"]


def judge(*options, files=("a", "b")):
    """The report, once its verdict is seen to agree with the exit status."""
    done = sonde("diff", "--json", *files, *(options or ("--fail-above", "5")), status=None)
    report = json.loads(done.stdout)
    assert done.returncode == (report["verdict"] != PASSED), done.stderr
    assert (report["reason"] is None) == (report["verdict"] == PASSED)
    return report


def compare(before, after, *options):
    write("a", before)
    write("b", after)
    return judge(*options)


def grown(report):
    return {row["symbol"] for row in report["rows"] if row["growth"]["verdict"] == "grew"}


def scaled(counts, factor=1.0, **own):
    return {name: round(count * factor * own.get(name, 1)) for name, count in counts.items()}


def once(counts, **ending):
    return command_runs([mixed(counts)], **ending)


def repeated(rng, counts, speeds=(1,) * 10, jitter=0.025):
    return command_runs([mixed({name: round(count * speed * rng.gauss(1, jitter))
                                for name, count in counts.items()}) for speed in speeds])


def served(counts, seconds):
    """What `record -p` sees of a server in so long a time."""
    stacks = [name for name, count in counts.items() for _ in range(count)]
    random.Random(0).shuffle(stacks)
    return [sample(1000 * seconds * i / len(stacks), [name]) for i, name in enumerate(stacks)]


def saturated(costs, seconds=4):
    return served(scaled(costs, 1000 * seconds / sum(costs.values())), seconds)


@pytest.mark.parametrize("after, verdict, names, opening", [
    (scaled(TWO, 4), REGRESSED, {"parse", "emit"}, "grew: +300.0%"),
    (scaled(TWO, parse=2), REGRESSED, {"parse"}, "grew: +50.0%"),
    ({**TWO, "new": 300}, REGRESSED, {"new"}, "grew: +30.0%"),
    (scaled(TWO, emit=0.1), PASSED, set(), "shrank: -45.0%"),
    (scaled(TWO, 0.02), PASSED, set(), "shrank: -98.0%"),
    ({"parse": 500}, PASSED, set(), "shrank: -50.0%"),
    (TWO, PASSED, set(), "is within noise: +0.0%")])
def test_commands_are_gated_on_cost(after, verdict, names, opening):
    report = compare(once(TWO), once(after))
    assert (report["verdict"], report["scale"], grown(report)) == (verdict, "run", names)
    assert sonde("diff", "a", "b").stdout.startswith(f"The whole cost of a run {opening}")
    assert judge("--fail-total-above", "5")["verdict"] == verdict


def test_each_limit_gates_on_its_own_matter():
    write("a", once(TWO))
    write("moved", once({"parse": 900, "emit": 100}))
    write("spread", once(scaled(TWO, 2)))
    assert judge("--fail-total-above", "5", files=("a", "moved"))["verdict"] == PASSED
    assert judge("--fail-above", "5", files=("a", "moved"))["verdict"] == REGRESSED
    for option, limit, verdict in (("--fail-above", "50", PASSED),
                                   ("--fail-above", "49", REGRESSED),
                                   ("--fail-total-above", "100", PASSED),
                                   ("--fail-total-above", "99", REGRESSED)):
        assert judge(option, limit, files=("a", "spread"))["verdict"] == verdict


def test_callers_are_gated_on_cost_too():
    counts = {"main;load;spin": 500, "main;save;spin": 500}
    faster = once({**counts, "main;save;spin": 50})
    assert compare(once(counts), faster, "--children", "--fail-above", "5")["verdict"] == PASSED
    report = compare(once(counts), once({**counts, "main;save;spin": 1500}), "--children",
                     "--fail-above", "5")
    assert grown(report) == {"main", "save", "spin"}


@pytest.mark.parametrize("drift", [0.95, 1, 1.06])
def test_ten_runs_catch_a_tenth_in_one_function_whatever_the_machine_does(drift):
    rng = random.Random(1)

    def verdict(counts):
        sides = [repeated(rng, side, [speed * rng.gauss(1, 0.03) for _ in range(10)])
                 for side, speed in ((FIVE, 1), (counts, drift))]
        return compare(*sides, "--fail-above", "1")["verdict"]

    assert [verdict(scaled(FIVE, parse=1.1)) for _ in range(10)].count(REGRESSED) >= 9
    assert [verdict(FIVE) for _ in range(20)].count(PASSED) >= 19


def test_a_slowdown_of_everything_beyond_drift_is_a_regression():
    rng = random.Random(2)
    report = compare(repeated(rng, FIVE), repeated(rng, scaled(FIVE, 1.15)), "--fail-above", "2")
    assert report["verdict"] == REGRESSED and "parse" in grown(report)
    assert judge("--fail-total-above", "10")["verdict"] == REGRESSED


def test_a_small_speed_up_on_a_slower_machine_makes_no_other_function_grow():
    def runs(counts):
        return command_runs([mixed(scaled(counts, parse=1 + 0.07 * (-1) ** i,
                                          emit=1 + 0.03 * (i % 3 - 1))) for i in range(12)])

    three = {"parse": 330, "emit": 400, "route": 270}
    report = compare(runs(three), runs(scaled(three, 1.06, parse=0.92)), "--fail-above", "1")
    assert report["verdict"] == PASSED
    assert report["common_factor"] == pytest.approx(1.06, abs=0.005)


def test_an_outlying_run_neither_hides_nor_makes_a_regression():
    rng = random.Random(3)
    speeds = [1] * 9 + [3]
    report = compare(repeated(rng, FIVE, speeds), repeated(rng, scaled(FIVE, parse=1.1)),
                     "--fail-above", "1")
    assert grown(report) == {"parse"} and report["spread"] == "measured"
    assert (report["before"]["runs"], report["before"]["outliers"]) == (9, 1)
    assert "1 outlying run left out" in sonde("diff", "a", "b").stdout
    assert compare(repeated(rng, FIVE), repeated(rng, FIVE, speeds), "--fail-above", "1",
                   "--fail-total-above", "1")["verdict"] == PASSED


def test_a_run_that_is_outlying_in_two_functions_alone_hides_nothing():
    rng = random.Random(6)
    aliased = command_runs([mixed({**FIVE, "parse": 140, "hash": 400})])
    before = repeated(rng, FIVE, [1] * 4) + aliased + repeated(rng, FIVE, [1] * 5)
    report = compare(before, repeated(rng, scaled(FIVE, parse=1.1)), "--fail-above", "1.5")
    assert grown(report) == {"parse"} and report["before"]["outliers"] == 0


def test_a_regression_in_some_runs_is_not_taken_for_outliers():
    rng = random.Random(7)
    runs = [mixed(scaled(FIVE, parse=3 if i % 5 in (0, 2) else 1)) for i in range(20)]
    assert grown(compare(repeated(rng, FIVE), command_runs(runs))) == {"parse"}


def test_noise_that_is_given_holds_against_steady_runs():
    rng = random.Random(4)
    assert grown(compare(repeated(rng, FIVE), repeated(rng, scaled(FIVE, parse=1.1)))) == {"parse"}
    assert not grown(judge("--noise", "20", "--fail-above", "1"))


def test_runs_count_alike_in_one_file_and_in_several():
    rng = random.Random(5)
    runs = [mixed(scaled(FIVE, rng.gauss(1, 0.02))) for _ in range(6)]
    together = compare(command_runs(runs), command_runs(runs))
    files = [write(f"run{i}", command_runs([run]), f"app {i}") for i, run in enumerate(runs)]
    Path("joined").write_bytes(b"".join(file.read_bytes() for file in files))
    assert together["before"]["runs"] == 6
    assert judge(files=["--after", "joined", *(f"--before={file}" for file in files)]) == together


def test_the_stated_smallest_change_is_the_one_that_is_seen():
    report = compare(once(TWO), once(TWO), "--fail-above", "1")
    points = report["detectable"]
    done = sonde("diff", "a", "b", "--fail-above", "1")
    assert f"could have been seen in every function is {points:.1f} points" in done.stdout
    assert f"could have grown by {points:.1f} points unseen" in done.stderr
    for factor, verdict in ((0.8, PASSED), (1.2, REGRESSED)):
        after = {**TWO, "parse": 500 + round(10 * points * factor)}
        assert compare(once(TWO), once(after), "--fail-above", "1")["verdict"] == verdict


@pytest.mark.parametrize("counts", [{"parse": 8, "emit": 17}, {"parse": 3, "emit": 22},
                                    {f"f{i}": 5 for i in range(200)}])
def test_too_few_samples_to_see_a_doubling_never_pass(counts):
    assert compare(once(counts), once(scaled(counts, parse=2, f0=2)))["verdict"] == UNKNOWN
    done = sonde("diff", "a", "a", "--fail-above", "5", status=1)
    assert "could not compare" in done.stderr and "Could not compare" in done.stdout


@pytest.mark.parametrize("after, reason", [
    (once(scaled(TWO, 0.3), status=139), "b failed, with status 139"),
    (once(scaled(TWO, 0.3), status=1), "b failed, with status 1"),
    (once(TWO, status=124), "but not in b"), (once(TWO, ended="duration"), "but not in b"),
    (once(TWO, ended="signal"), "but not in b"), (once(TWO) + ["lost\t500"], "b lost 33%")])
def test_a_command_that_did_not_do_its_work_is_no_speed_up(after, reason):
    report = compare(once(TWO), after)
    assert report["verdict"] == UNKNOWN and reason in report["reason"]
    assert judge(files=("b", "a"))["verdict"] == UNKNOWN


def test_a_status_that_both_sides_share_is_a_failure_only_if_it_is_a_crash():
    assert compare(once(TWO, status=139), once(TWO, status=139))["verdict"] == UNKNOWN
    assert compare(once(TWO, status=1), once(TWO, status=1))["verdict"] == PASSED
    assert "status 1 on both sides" in sonde("diff", "a", "b").stderr


def test_without_an_ending_the_exit_of_the_command_tells():
    def unmarked(counts, pid=PID, exits=True):
        return [f"change\t{CHANGE_EXEC}\t{pid}", *mixed(counts),
                *[f"change\t{CHANGE_EXIT}\t{pid}"] * exits]

    report = compare(unmarked(TWO), unmarked(scaled(TWO, 4)))
    assert (report["scale"], report["verdict"]) == ("run", REGRESSED)
    assert compare(unmarked(TWO), once(scaled(TWO, emit=0.1)))["verdict"] == PASSED
    assert compare(unmarked(TWO), unmarked(TWO, exits=False))["verdict"] == UNKNOWN
    assert compare(unmarked(TWO), unmarked(scaled(TWO, 0.2)))["verdict"] == PASSED
    assert "whether the command failed" in sonde("diff", "a", "b").stderr
    beside_sleep = compare(unmarked(TWO, pid=7), unmarked(scaled(TWO, 4), pid=7))
    assert (beside_sleep["scale"], beside_sleep["verdict"]) == ("second", PASSED)


def test_a_range_of_time_is_not_a_whole_run():
    write("a", once(TWO))
    assert judge("--elapsed", "0,0.5", "--fail-above", "5", files="aa")["scale"] == "second"


def test_real_recordings_of_commands_are_runs():
    sonde("record", "--repeat", "3", "-o", "a", "--", *WORK)
    sonde("record", "-o", "b", "--", "sh", "-c", '"$@"; kill -SEGV $$', "sh", *WORK, status=139)
    report = judge()
    assert (report["scale"], report["before"]["runs"]) == ("run", 3)
    assert "b failed, with status 139" in report["reason"]


@pytest.mark.skipif(not shutil.which("perf"), reason="perf is not installed")
def test_perfs_recordings_of_commands_are_runs():
    perf = ["perf", "record", "-N", "-e", "cpu-clock:u", "-o"]
    if subprocess.run([*perf, "a", "--", *WORK], capture_output=True).returncode:
        pytest.skip("perf cannot record here")
    assert judge(files="aa")["scale"] == "run"
    with subprocess.Popen(["sh", "-c", "while :; do :; done"]) as server:
        try:
            subprocess.run([*perf, "b", "-p", str(server.pid), "--", "sleep", "0.5"], check=True)
        finally:
            server.kill()
    assert judge(files="bb")["scale"] == "second"


@pytest.mark.parametrize("costs, after, seconds, verdict, names", [
    (TWO, scaled(TWO, 3), 30, PASSED, set()),
    (TWO, scaled(TWO, 0.5), 10, PASSED, set()),
    (TWO, scaled(TWO, emit=0.1), 10, PASSED, set()),
    (TWO, scaled(TWO, 3, parse=1.5), 30, REGRESSED, {"parse"}),
    (TWO, scaled(TWO, 4), 10, UNKNOWN, set()),
    (FIVE, scaled(FIVE, parse=0.3, hash=0.3, sort=0.3), 10, PASSED, set()),
    (FIVE, scaled(FIVE, 2, parse=2), 10, REGRESSED, {"parse"})])
def test_a_server_with_idle_time_is_gated_on_its_cost_each_second(costs, after, seconds, verdict,
                                                                  names):
    report = compare(served(costs, 10), served(after, seconds))
    assert (report["verdict"], report["scale"], grown(report)) == (verdict, "second", names)


@pytest.mark.parametrize("costs, own, verdict, names", [
    (FIVE, {"parse": 0.1}, PASSED, set()), (FIVE, {"parse": 1.5}, REGRESSED, {"parse"}),
    ({"a": 1, "b": 1, "c": 8}, {"c": 0.125}, PASSED, set()), (TWO, {}, PASSED, set()),
    (TWO, {"emit": 0.5}, UNKNOWN, set()), (TWO, {"parse": 2}, UNKNOWN, set()),
    ({"only": 1}, {"only": 2}, UNKNOWN, set())])
def test_a_busy_server_is_gated_against_its_unchanged_functions(costs, own, verdict, names):
    report = compare(saturated(costs), saturated(scaled(costs, **own)))
    assert (report["verdict"], grown(report)) == (verdict, names)
    assert "busy all the time" in judge("--fail-total-above", "5")["reason"]


@pytest.mark.parametrize("before, after, verdict", [
    (TWO, scaled(TWO, 4), PASSED), (TWO, scaled(TWO, emit=0.1), PASSED),
    (TWO, scaled(TWO, parse=2), REGRESSED), (TWO, scaled(TWO, 3, parse=2), UNKNOWN),
    (FIVE, scaled(FIVE, 3, parse=0.2), PASSED), (FIVE, scaled(FIVE, 3, parse=2), REGRESSED)])
def test_folded_stacks_are_gated_against_their_unchanged_functions(before, after, verdict):
    for name, counts in (("a", before), ("b", after)):
        Path(name).write_text("".join(f"main;{leaf} {count}\n" for leaf, count in counts.items()))
    report = judge()
    assert (report["verdict"], report["scale"], report["whole"]) == (verdict, "count", None)
    assert judge("--fail-total-above", "5")["verdict"] == UNKNOWN
    assert judge("--absolute", "--fail-total-above", "5")["verdict"] == (
        REGRESSED if sum(after.values()) > sum(before.values()) else PASSED)


@pytest.mark.parametrize("name, reason", [
    ("missing", "missing"), ("empty", "no samples"), ("garbage", "garbage"),
    ("damaged", "offset"), ("cut", "but not in cut")])
def test_json_tells_of_an_input_that_cannot_be_read(name, reason):
    whole = write("a", command_runs([mixed(TWO)] * 3)).read_bytes()
    write("empty", [])
    Path("garbage").write_bytes(b"\0\1\2 what is this")
    Path("damaged").write_bytes(whole[:-60] + b"\xff" * 8 + whole[-52:])
    Path("cut").write_bytes(whole[:-60])
    report = judge(files=("a", name))
    assert report["verdict"] == UNKNOWN and reason in report["reason"]


def test_the_flame_graph_never_takes_the_place_of_a_recording():
    recording = write("a", once(TWO)).read_bytes()
    for name in "bc":
        Path(name).write_bytes(recording)
    sonde("diff", "--svg", "a", "b", "c", status=2)
    assert Path("a").read_bytes() == recording
    Path("old.svg").write_text("<svg/>")
    sonde("diff", "--svg", "old.svg", "a", "missing", status=1)
    assert Path("old.svg").read_text() == "<svg/>"


def with_usage(lines, samples=1000, wall=9000, **hidden):
    """Times are in milliseconds, of which a sample stands for one."""
    missing = sum(time for kind, time in hidden.items() if kind != "blocked_time")
    times = {**hidden, "wall": wall, "cpu": samples + missing, "missing": missing}
    usage = "".join(f"{key}={time * 1_000_000}&" for key, time in times.items())
    return [*lines, f"property\tusage\t{usage}samples={samples}"]


@pytest.mark.parametrize("kind", ["kernel_time", "children", "unsampled_time"])
def test_unsampled_time_that_grew_does_not_pass(kind):
    write("a", with_usage(once(TWO), **{kind: 200}))
    write("b", with_usage(once(TWO), **{kind: 1400}))
    for option, verdict in ("--fail-total-above", REGRESSED), ("--fail-above", UNKNOWN):
        report = judge(option, "10")
        assert report["verdict"] == verdict
        assert f"{kind}, which has no samples, grew by 100.0%" in report["reason"]
        assert judge(option, "101")["verdict"] == PASSED
        assert judge(option, "10", files=("b", "a"))["verdict"] == PASSED
    assert judge("--fail-total-above", "10", "--comm", "app")["verdict"] == REGRESSED
    filtered = sonde("diff", "a", "b", "--fail-total-above", "10", "-S", "parse")
    assert f"passed, but {kind}" in filtered.stderr


@pytest.mark.parametrize("after", [
    with_usage(once(TWO), kernel_time=6000),
    with_usage(once(TWO), kernel_time=5000, blocked_time=50000, wall=56000),
    with_usage(command_runs([mixed(TWO)] * 3), samples=3000, kernel_time=15000),
    once(TWO)], ids=["noise", "blocked", "more runs", "not measured"])
def test_unsampled_time_that_did_not_grow_passes(after):
    before = with_usage(once(TWO), kernel_time=5000)
    limits = "--fail-above", "5", "--fail-total-above", "10"
    assert compare(before, after, *limits)["verdict"] == PASSED


def test_unsampled_time_of_a_server_is_compared_by_the_second():
    before = with_usage(served(TWO, 9), kernel_time=500)
    longer = with_usage(served(scaled(TWO, 3), 27), samples=3000, wall=27000, kernel_time=1500)
    assert compare(before, longer)["verdict"] == PASSED
    report = compare(before, with_usage(served(TWO, 9), kernel_time=3000))
    assert report["verdict"] == UNKNOWN and "kernel_time" in report["reason"]
