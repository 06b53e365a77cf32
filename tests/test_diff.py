"""`sonde diff` on recordings whose contents are known. test_diff_gate.py has its verdicts."""

import random
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest

from made_up import HOSTILE, MS, command_runs, hostile, mixed, phased, sample, write
from support import sonde, sonde_json

SVG = "{http://www.w3.org/2000/svg}"
EQUAL = {"main;left": 1000, "main;right": 1000}
SLOWER = {"main;left": 1500, "main;right": 1000}


def rows_of(before, after, *options):
    report = sonde_json("diff", write("a", before), write("b", after), *options)
    return {row["symbol"]: row for row in report["rows"]}


def changed(rows):
    return {name for name, row in rows.items() if row["significant"]}


def width(row):
    return row["high"] - row["low"]


@pytest.mark.parametrize("layout", [mixed, phased])
def test_one_of_two_equal_functions_half_as_slow_again_fails(layout):
    left = rows_of(command_runs([layout(EQUAL)]), command_runs([layout(SLOWER)]))["left"]
    assert [left[key] for key in ("before", "after", "change")] == pytest.approx([50, 60, 10])
    assert 0 < left["low"] < 10 < left["high"]
    failed = sonde("diff", "a", "b", "--fail-above", "5", status=1)
    assert failed.stderr == "sonde: grew by more than 5 points, from 50.00% to 75.00%: left\n"
    assert [line.split()[-2:] for line in failed.stdout.splitlines()[-2:]] == [
        ["grew", "left"], ["noise", "right"]]
    sonde("diff", "a", "b", "--fail-above", "25")
    sonde("diff", "a", "b")


def test_the_same_change_in_few_samples_is_noise():
    rows = rows_of(mixed({"left": 20, "right": 20}), mixed({"left": 30, "right": 20}))
    assert rows["left"]["change"] == pytest.approx(10) and not changed(rows)
    assert "noise    left" in sonde("diff", "a", "b").stdout


def test_many_samples_do_not_hide_run_to_run_noise():
    before, after = mixed({"x": 15000, "y": 15000}), mixed({"x": 15600, "y": 14400})
    assert not changed(rows_of(before, after))
    assert changed(rows_of(before, after, "--noise", "0")) == {"x", "y"}


def test_a_function_in_a_phase_of_its_own_is_more_exposed_to_drift():
    counts = {"x": 8000, "y": 8000}
    spread = width(rows_of(mixed(counts), mixed(counts))["x"])
    assert width(rows_of(phased(counts), phased(counts))["x"]) > 1.4 * spread


def noisy_run(rng, noise, functions=300, samples=3000):
    weights = [rng.lognormvariate(0, noise) / rank for rank in range(1, functions + 1)]
    return mixed(Counter(rng.choices([f"main;f{i}" for i in range(functions)], weights, k=samples)))


def test_hundreds_of_unchanged_functions_rarely_raise_an_alarm():
    rng = random.Random(1)
    alarms = sum(bool(changed(rows_of(noisy_run(rng, 0.04), noisy_run(rng, 0.04))))
                 for _ in range(20))
    assert alarms <= 1


def test_noise_is_raised_to_the_scatter_among_functions():
    rng = random.Random(2)
    runs = [write(name, noisy_run(rng, 0.2, 40, 20000)) for name in "ab"]
    assert 12 < sonde_json("diff", *runs)["noise"] < 30
    assert "seen among the functions" in sonde("diff", *runs).stdout


def test_one_real_change_is_not_taken_for_scatter():
    counts = {f"f{i}": 500 for i in range(12)}
    rows = rows_of(mixed(counts), mixed({**counts, "f0": 3000}))
    assert rows["f0"]["significant"] and sonde_json("diff", "a", "b")["noise"] == pytest.approx(4)


def test_several_runs_show_their_own_spread():
    def verdict(before, after):
        options = []
        for side, counts in (("before", before), ("after", after)):
            for i, count in enumerate(counts):
                run = write(f"{side}{i}", mixed({"x": count, "y": 1000 - count}))
                options += [f"--{side}", run]
        report = sonde_json("diff", *options)
        assert report["before"]["runs"] == 3
        return report["rows"][0]["significant"]

    assert verdict([500, 505, 495], [560, 565, 555])
    assert not verdict([500, 600, 400], [560, 660, 460])


def test_absolute_cost_tells_which_function_changed():
    rows = rows_of(mixed(EQUAL), mixed({**EQUAL, "main;left": 2000}), "--absolute")
    assert (rows["left"]["before"], rows["left"]["after"]) == (1000 * MS, 2000 * MS)
    assert changed(rows) == {"left"}
    failed = sonde("diff", "a", "b", "--absolute", "--fail-above", "49", status=1)
    assert "from 1000.0 ms to 2000.0 ms: left" in failed.stderr
    sonde("diff", "a", "b", "--absolute", "--fail-above", "51")


def test_totals_count_a_recursive_function_once():
    before = mixed({"main;left;left;spin": 1000, "main;right;spin": 1000})
    after = mixed({"main;left;left;spin": 2000, "main;right;spin": 500})
    assert not changed(rows_of(before, after))
    rows = rows_of(before, after, "--children")
    assert rows["left"]["after"] == pytest.approx(80) and changed(rows) == {"left", "right"}


def test_a_few_long_waits_are_few_samples():
    def waits(long_one):
        return [sample(i, ["short"], period=MS // 100, event="off-cpu") for i in range(2000)] + [
            sample(3000, [long_one], period=1000 * MS, event="off-cpu")]

    rows = rows_of(waits("read"), waits("poll"))
    assert rows["poll"]["change"] > 90 and not changed(rows)


def test_names_are_matched_across_builds():
    before = ["old|work.constprop.0", "old|_Z3runv.isra.1", "old|f::g::h0123456789abcdef",
              "libc@aa|0x100", "libz@bb|0x100", "old|pkg.part.Run"]
    after = ["new|work.part.3", "new|_Z3runv", "new|f::g::hfedcba9876543210",
             "libc@aa|0x100", "libz@cc|0x240", "new|pkg.part.Run"]
    rows = rows_of(mixed(dict.fromkeys(before, 50)), mixed(dict.fromkeys(after, 50)))
    assert set(rows) == {"work", "run()", "f::g", "libc+0x100", "[libz]", "pkg.part.Run"}
    assert all(row["change"] == 0 for row in rows.values())


def test_the_readers_filters_apply_to_both_sides():
    noise = [sample(5000 + i, ["other"], tid=101, comm="helper") for i in range(2000)]
    assert changed(rows_of(mixed(EQUAL), mixed(EQUAL) + noise)) == {"left", "right", "other"}
    rows = rows_of(mixed(EQUAL), mixed(EQUAL) + noise, "--comm", "app")
    assert "other" not in rows and not changed(rows)
    assert "a has no samples that match" in sonde("diff", "a", "b", "-c", "helper", status=1).stderr


def test_events_are_paired_by_name():
    faults = [sample(9000 + i, ["touch"], period=1, event="page-faults") for i in range(50)]
    early = [sample(-1, ["touch"], period=1, event="page-faults")]
    assert "left" in rows_of(mixed(EQUAL) + faults, early + mixed(EQUAL))
    [row] = sonde_json("diff", "a", "b", "-e", "page-faults")["rows"]
    assert row["symbol"] == "touch"
    write("c", mixed(EQUAL, event="cycles"))
    assert "a has cpu-clock, but c has cycles" in sonde("diff", "a", "c").stderr
    assert "cannot be compared" in sonde("diff", "a", "c", "--absolute", status=1).stderr


def test_samples_without_times_are_said_to_lack_them():
    write("a", [sample(None, ["x"])] * 50)
    assert "without times" in sonde("diff", "a", "a").stdout


def test_the_flame_graph_colours_only_changes_beyond_noise():
    write("a", command_runs([mixed({"main;same": 1000, "main;gone": 500, "main;slow": 500})]))
    write("b", command_runs([mixed({"main;same": 1010, "main;slow": 990})]))
    sonde("diff", "a", "b", "--svg", "diff.svg")
    boxes = {group.find(SVG + "title").text.split("\n")[0]: group.find(SVG + "rect").attrib
             for group in ElementTree.parse("diff.svg").iter(SVG + "g")}

    def redness(name):
        red, _, blue = bytes.fromhex(boxes[name]["fill"][1:])
        return red - blue

    assert redness("slow") > 60 and redness("gone") < -60 and abs(redness("same")) < 15
    assert 8 * float(boxes["gone"]["width"]) == pytest.approx(float(boxes["all"]["width"]), 0.01)
    assert float(boxes["same"]["x"]) < float(boxes["slow"]["x"]) < float(boxes["gone"]["x"])


def test_hostile_names_stay_text():
    assert HOSTILE[0] in rows_of(hostile(), hostile())
    table = sonde("diff", "a", "b").stdout
    assert "\x1b" not in table and "line\ufffdbreak" in table
    drawing = ElementTree.fromstring(sonde("diff", "a", "b", "--svg", "-").stdout)
    assert any(title.text.startswith(HOSTILE[0]) for title in drawing.iter(SVG + "title"))


@pytest.mark.parametrize("arguments, status, message", [
    (["a"], 2, "name two recordings"), (["--before", "a"], 2, "name two recordings"),
    (["a", "missing"], 1, "missing"), (["a", "empty"], 1, "empty has no samples"),
    (["a", "a", "--confidence", "100"], 2, "--confidence"),
    (["a", "a", "--svg", "a"], 2, "would be overwritten"),
    (["a", "a", "--svg", "-", "--json"], 2, "standard output")])
def test_a_wrong_call_gets_one_line(arguments, status, message):
    write("a", mixed({"x": 5}))
    write("empty", [])
    done = sonde("diff", *arguments, status=status)
    assert message in done.stderr and done.stderr.count("\n") == 1 and not done.stdout


def test_folded_counts_are_samples():
    for scale, message in ((1, "could not compare"), (100, "grew by more than 5 points")):
        Path("a").write_text(f"main;left {10 * scale}\nmain;right {10 * scale}\n")
        Path("b").write_text(f"main;left {15 * scale}\nmain;right {10 * scale}\n")
        assert message in sonde("diff", "a", "b", "--fail-above", "5", status=1).stderr


def test_inputs_by_option_and_a_limit_above_the_whole():
    write("a", mixed({"main;work": 200}))
    write("b", mixed({"main;work": 600}))
    assert sonde("diff", "-i", "a", "-i", "b").stdout == sonde("diff", "a", "b").stdout
    sonde("diff", "-i", "a", "a", "b", status=2)
    sonde("diff", "a", "b", "--absolute", "--fail-above", "150%", status=1)
    sonde("diff", "a", "b", "--absolute", "--fail-above", "250")


def test_the_flame_graph_holds_no_arguments():
    write("a", mixed(EQUAL), command="app --password=secret")
    drawing = sonde("diff", "a", "a", "--svg", "-").stdout
    assert "left" in drawing and "secret" not in drawing
