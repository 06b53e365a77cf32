"""info, report, script and folded export, which must all tell one story."""

import re
import shutil
from collections import Counter
from pathlib import Path

import made_up
import pytest
from perf_files import perf_record
from recording import callers, record
from support import compile_program, need, read_samples, run, sonde, sonde_json

HOSTILE = "a;b\n\x1b[2J\"</é€€"


@pytest.fixture(scope="module")
def made(scenes, tmp_path_factory):
    path = tmp_path_factory.mktemp("reading") / "sonde.data"
    script = '"$0" chain 0.2; "$0" deep 5; "$0" threads "$1" second'
    return path, record("sh", "-c", script, scenes, HOSTILE, output=path)


@pytest.fixture
def samples(made):
    shutil.copy(made[0], "sonde.data")
    return made[1]


def rows(*options):
    return sonde_json("report", "--no-inline", *options)["rows"]


def test_info(samples):
    info = sonde_json("info")
    assert info["samples"] == len(samples) == info["events"][0]["samples"]
    assert info["processes"] == len({sample["pid"] for sample in samples})
    assert info["stops"] == Counter(sample["stop"] for sample in samples)
    assert (info["interrupted"], info["shard"]) == (False, None)
    assert re.search(rf"Samples +{len(samples)} over", sonde("info").stdout)


def test_script_json_has_the_fixed_keys_in_time_order(samples):
    assert set(samples[0]) == {"time_ns", "event", "period", "cpu", "pid", "tid", "comm", "stop",
                               "frames"}
    assert set(samples[0]["frames"][0]) == {"symbol", "module", "address", "kernel", "inlined",
                                            "file", "line", "runtime"}
    for tid in {sample["tid"] for sample in samples}:
        times = [sample["time_ns"] for sample in samples if sample["tid"] == tid]
        assert times == sorted(times)


def test_script_text_is_laid_out_as_perfs(samples):
    blocks = sonde("script", "--no-inline").stdout.split("\n\n")[:-1]
    assert len(blocks) == len(samples)
    for block, sample in zip(blocks, samples):
        head, *frames = block.split("\n")
        assert re.fullmatch(rf".+ {sample['tid']} \[\d+\] +\d+\.\d{{6}}: +\d+ \S+: ", head)
        assert len(frames) == len(sample["frames"])
        assert all(re.fullmatch(r"\t *[0-9a-f]+ .+ \(.+\)", frame) for frame in frames)


def test_report_counts_self_and_total(samples):
    table = rows()
    assert [row["self"] for row in table] == sorted((row["self"] for row in table), reverse=True)
    assert sum(row["self"] for row in table) == len(samples)
    by_name = {row["symbol"]: row for row in table}
    for name in ("leaf", "heavy", "descend", "main"):
        stacks = [[frame["symbol"] for frame in sample["frames"]] for sample in samples]
        assert by_name[name]["self"] == sum(stack[0] == name for stack in stacks)
        assert by_name[name]["total"] == sum(name in stack for stack in stacks) > 0
    assert sonde("report", "--limit", "1").stdout.endswith(" leaf\n")


@pytest.mark.parametrize("key, field", [("thread", "tid"), ("process", "pid"), ("comm", "comm")])
def test_report_by_owner(samples, key, field):
    counts = Counter()
    for row in rows("--sort", key):
        counts[row[field]] += row["self"]
    assert counts == Counter(sample[field] for sample in samples)


def test_report_by_module(samples):
    counts = {row["module"]: row["self"] for row in rows("--sort", "module") if row["self"]}
    assert counts == Counter(sample["frames"][0]["module"] for sample in samples)


def test_trees(samples):
    def count(*chain):
        return sum(all(name in callers(sample) for name in chain) for sample in samples)

    callees = {(row["depth"], row["symbol"]): row["total"] for row in rows("--callees", "chain")}
    assert callees[0, "chain"] == count("chain") and callees[1, "heavy"] == count("heavy")
    above = {(row["depth"], row["symbol"]): row["total"] for row in rows("--callers", "leaf")}
    assert above[1, "light"] == count("leaf", "light") > 0
    assert sum(row["total"] for row in rows("--tree") if not row["depth"]) == len(samples)
    assert re.search(r"\n.* ( +)chain\n.* \1 heavy\n", sonde("report", "--tree").stdout)
    assert re.search(r"\n.*%( +)leaf\n.*%\1 \w+\n", sonde("report", "--inverted").stdout)


def test_filters(samples):
    last, middle = samples[-1], samples[len(samples) // 2]["time_ns"] // 1000 * 1000
    for options, wanted in [
        (["--pid", last["pid"]], lambda sample: sample["pid"] == last["pid"]),
        (["--tid", f"1,{last['tid']}"], lambda sample: sample["tid"] in (1, last["tid"])),
        (["--comm", "sec*"], lambda sample: sample["comm"] == "second"),
        (["--module", "scenes"], lambda sample: sample["frames"][0]["module"].endswith("/scenes")),
        (["--symbol", "light"], lambda sample: "light" in callers(sample)),
        (["--time", f"{middle / 1e9:.6f},"], lambda sample: sample["time_ns"] >= middle),
        (["--elapsed", ",0.1"], lambda sample: sample["time_ns"] < samples[0]["time_ns"] + 1e8),
        (["--event", last["event"].split(":")[0]], lambda sample: True),
    ]:
        expected = [sample for sample in samples if wanted(sample)]
        assert expected and read_samples("sonde.data", "--no-inline", *options) == expected
    assert "no sample matches" in sonde("report", "--event", "other").stderr


def test_folded(samples):
    sonde("export", "--format", "folded", "-o", "out")
    lines = [line.rsplit(" ", 1) for line in Path("out").read_text().splitlines()]
    assert sum(int(count) for _, count in lines) == len(samples)
    assert len({stack for stack, _ in lines}) == len(lines)
    heavy = sum(int(count) for stack, count in lines
                if stack.startswith("scenes;_start;") and ";main;chain;heavy" in stack)
    assert heavy == sum("heavy" in callers(sample) for sample in samples)


def test_a_hostile_name_stays_text(samples):
    assert "a;b\n\x1b[2J\"</é\ufffd\ufffd" in {sample["comm"] for sample in samples}
    for command in (["script"], ["report", "--sort", "thread"], ["export", "--format", "folded"],
                    ["info"], ["report", "--tree", "--sort", "comm"]):
        text = sonde(*command).stdout
        assert "\x1b" not in text and "[2J" in text


def test_several_files_are_one_profile(samples):
    Path("more.folded").write_text("main;work 7\n")
    assert sonde_json("info", "sonde.data", "-i", "more.folded")["samples"] == len(samples) + 7


def test_names_are_demangled():
    Path("app.cc").write_text("""
        #include "spin.h"
        namespace app { template <class T> KEPT void work(T seconds) { spin_here(seconds); } }
        int main(int argc, char **) { app::work(argc * 0.1); }""")
    record(compile_program("app", Path("app.cc").absolute(), "-I.", compiler="g++"))
    assert rows()[0]["symbol"] == "void app::work<double>(double)"
    assert rows("--no-demangle")[0]["symbol"] == "_ZN3app4workIdEEvT_"


def test_damage_is_reported_with_its_place(samples):
    data = bytearray(Path("sonde.data").read_bytes())
    data[-30] ^= 1
    Path("sonde.data").write_bytes(data)
    assert re.fullmatch(r"sonde: sonde.data is damaged at offset \d+: .*checksum\n",
                        sonde("info", status=1).stderr)


@pytest.mark.parametrize("arguments, status, cause", [
    (["report", "-i", "absent"], 1, "cannot open absent: No such file"),
    (["report", "-i", "/bin/sh"], 1, "/bin/sh is n"),
    (["report", "-i", "empty"], 1, "empty is empty"),
    (["report", "-i", "."], 1, "Is a directory"),
    (["report", "--sort", "size"], 2, "'size' is not one of"),
    (["report", "--tree", "--sort", "line"], 2, "for the table"),
    (["script", "--time", "5"], 2, "range of seconds"),
    (["export"], 2, "--format"),
    (["export", "--format", "doc"], 2, "'doc' is not one of"),
    (["export", "--format", "folded", "-o", "sonde.data"], 2, "would be overwritten"),
    (["export", "--format", "folded", "-o", "/dev/full"], 1, "No space left"),
    (["frobnicate"], 2, "unknown command"),
])
def test_mistakes_get_one_line(samples, arguments, status, cause):
    Path("empty").touch()
    lines = sonde(*arguments, status=status).stderr.splitlines()
    assert len(lines) == 1 and cause in lines[0]


def test_a_perf_data_gives_the_frames_that_perf_finds(scenes):
    perf_record("perf.data", "-e", "cpu-clock:u", "-F", "999", "--call-graph", "dwarf,32768", "--",
                "sh", "-c", '"$0" deep 3; "$0" threads a b; "$0" forks', scenes)
    text = run("perf", "script", "-i", "perf.data", "--no-inline", "-F", "tid,ip,sym").stdout
    theirs = [[line.split(None, 1) for line in block.strip().split("\n")[1:]]
              for block in text.strip().split("\n\n")]
    ours = read_samples("perf.data", "--no-inline")
    assert len(ours) == len(theirs) == sonde_json("info", "-i", "perf.data")["samples"]
    compared = 0
    for sample, frames in zip(ours, theirs):
        if frames and frames[0][1] == "leaf":
            assert sample["stop"] == "root"
            # perf can stop short of the root.
            addresses = [int(address, 16) for address, _ in frames if address != "f" * 16]
            own = [int(frame["address"], 16) for frame in sample["frames"]]
            assert len(addresses) > 2 and own[:len(addresses)] == addresses
            compared += 1
    assert compared > 100


def test_a_sample_without_a_stack_takes_one_line_as_in_perf(scenes):
    need("perf")
    run("perf", "record", "-No", "perf.data", "-e", "cpu-clock:u", "--", scenes, "chain", "0.1")
    theirs = [line.split() for line in run("perf", "script", "-i", "perf.data").stdout.splitlines()]
    ours = [line.split() for line in sonde("script", "-i", "perf.data").stdout.splitlines()]
    assert len(ours) == len(theirs)
    # All but the address, which perf gives as it was at run time.
    pairs = [(a[:5] + a[6:], b[:5] + b[6:]) for a, b in zip(ours, theirs) if "leaf+" in b[6]]
    assert pairs and all(a == b for a, b in pairs)


def test_a_killed_recorders_file_joins_with_the_next():
    whole = made_up.write("whole", made_up.mixed({"main;work": 5})).read_bytes()
    closing_chunk_size = 16
    Path("joined").write_bytes(whole[:-closing_chunk_size] + whole)
    info = sonde_json("info", "-i", "joined")
    assert (info["samples"], info["interrupted"]) == (10, True)


def test_a_tree_of_an_absent_function_says_so():
    made_up.write("sonde.data", made_up.mixed({"main;work": 5}))
    assert "matches 'wrok'" in sonde("report", "--callers", "wrok").stderr
    assert sonde("report", "--callers", "work").stderr == ""


def test_the_report_explains_samples_out_of_scope():
    made_up.write("sonde.data", [made_up.sample(0, ["main"]),
                                 made_up.sample(1, [], stop="out_of_scope")])
    assert "1 out_of_scope: the process was not chosen" in sonde("report").stdout
