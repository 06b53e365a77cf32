"""perf.data: from the perf at hand, and by hand for what only other versions write."""

import os
import random
import re
import shutil
import struct
import time
from pathlib import Path

import pytest

import perf_files as perf
from perf_files import FINISHED_ROUND, comm, file_mode, mmap, record, sample, trailer, words
from support import (IS_ROOT, compile_program, need, read_samples, run, sonde, sonde_json,
                     user_symbols)

CLOCK = ["-e", "cpu-clock:u", "-F", "2000"]
DWARF = [*CLOCK, "--call-graph", "dwarf"]
LIBRARY = mmap(1, "/absent/libz.so", 0x10000)
SIMPLEPERF = {129: b"simpleperf_version\0" b"1\0"}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("import") / "two_leaves", "two_leaves.c")


def samples_in(data, *options):
    Path("in").write_bytes(data)
    return read_samples("in", *options)


def info_of(data, status=0):
    Path("in").write_bytes(data)
    return sonde_json("info", "in", status=status)


def addresses(samples):
    return [[int(frame["address"], 16) for frame in one["frames"]] for one in samples]


def modules(samples):
    return [one["frames"][0]["module"] for one in samples]


def assert_unwound(samples):
    stacks = [user_symbols(one) for one in samples if "first_leaf" in user_symbols(one)]
    assert len(stacks) > len(samples) / 4
    assert all(stack[:3] == ["first_leaf", "both_leaves", "main"] for stack in stacks)


def compressed(records, kind):
    """One stream, in pieces that records straddle."""
    need("zstd")
    stream = run("zstd", "-c", input=b"".join(records), text=False).stdout
    pieces = [stream[at:at + 101] for at in range(0, len(stream), 101)]
    return [record(kind, piece if kind == 81 else words(len(piece)) + perf.padded(piece))
            for piece in pieces]


def many_samples(count=40):
    return [LIBRARY, *(sample(10 + n, 0x10000 + n, 0x10800) for n in range(count))]


@pytest.mark.parametrize("form", ["file", "pipe", "directory"])
@pytest.mark.parametrize("options", [[], ["-z"]])
def test_each_sample_is_as_perf_reads_it(program, form, options):
    is_pipe, options = form == "pipe", options + ["--threads"] * (form == "directory")
    piped = perf.perf_record("-" if is_pipe else "in", *DWARF, *options, program)
    if is_pipe:
        Path("in").write_bytes(piped)
    samples = read_samples("in")
    assert sorted((one["time_ns"], one["tid"], one["period"], one["event"]) for one in samples) == [
        (int(re.sub(r"\D", "", time)), int(tid), int(period), event[:-1])
        for tid, time, period, event in perf.perf_script("in", "tid,time,period,event", "--ns",
                                                         "--hide-call-graph")]
    assert_unwound(samples)
    assert not sonde_json("info", "in")["interrupted"]


def test_a_pipe_has_no_build_ids_but_may_be_of_the_running_kernel():
    data = perf.perf_record("-", "-e", "cpu-clock", "dd", "if=/dev/zero", "of=/dev/null",
                            "count=100000")
    leaves = [one["frames"][0] for one in samples_in(data)]
    if not any(leaf["kernel"] for leaf in leaves) or not IS_ROOT:
        pytest.skip("only root may see the kernel's samples and symbols")
    assert any(leaf["kernel"] and leaf["symbol"] for leaf in leaves)
    os.utime("in", (1, 1))
    assert not any(one["frames"][0]["kernel"] and one["frames"][0]["symbol"]
                   for one in read_samples("in"))


def test_a_writer_killed_by_its_own_child_is_read(program):
    need("perf")
    done = run("perf", "record", "-o", "in", "--no-bpf-event", "--user-callchains", "-m", "64",
               *DWARF, "sh", "-c",
               f"while [ $(stat -c %s in) -lt 1000000 ]; do {program}; done; kill -9 $PPID",
               status=None)
    if "perf_event_paranoid" in done.stderr:
        pytest.skip("perf may not record here")
    assert Path("in").read_bytes()[48:56] == bytes(8)
    assert_unwound(read_samples("in"))
    info = sonde_json("info", "in")
    assert info["interrupted"] and info["properties"]["arch"] == os.uname().machine


def test_a_group_is_one_sample_with_the_growth_of_its_counters(program):
    perf.perf_record("in", "-e", "{cpu-clock,page-faults}:Su", "-c", "500000", program)
    samples, lines = read_samples("in"), perf.perf_script("in", "period,event")
    faults = sum(one["counters"][0]["value"] for one in samples)
    assert faults == sum(int(period) for period, event in lines if "faults" in event) > 0
    assert [one["period"] for one in samples] == [
        int(period) for period, event in lines if "clock" in event]


@pytest.mark.parametrize("replace", [os.rename, shutil.copyfile, shutil.copy2])
def test_a_replaced_file_lends_no_names(replace):
    compile_program(Path.cwd() / "app", "two_leaves.c")
    perf.perf_record("in", *CLOCK, "--no-buildid", "./app")
    assert "first_leaf" in sonde("report", "in").stdout
    compile_program(Path.cwd() / "new", "two_leaves.c", "-DFIRST=impostor")
    os.utime("new", (1, 1))
    replace("new", "app")
    report = sonde("report", "in").stdout
    assert "[app]" in report and "impostor" not in report


@pytest.mark.parametrize("clock", [[], ["-k", "mono"]])
def test_a_later_copy_of_the_recording_does_not_vouch_for_a_replaced_file(clock):
    compile_program(Path.cwd() / "new", "two_leaves.c", "-DFIRST=impostor")
    compile_program(Path.cwd() / "app", "two_leaves.c")
    perf.perf_record("in", *CLOCK, *clock, "--no-buildid", "./app")
    shutil.copy("in", "early")
    assert "first_leaf" in sonde("report", "early").stdout
    slack = 2 + (0 if clock else time.monotonic() / 1000)
    if slack > 60:
        pytest.skip("after so long an uptime, perf's clock says too little of the time of day")
    time.sleep(slack + 1)
    shutil.copy2("new", "app")
    shutil.copy("in", "late")
    report = sonde("report", "late").stdout
    assert "[app]" in report and "impostor" not in report


def test_a_file_of_another_machine_lends_no_names(program):
    code = [mmap(1, str(program), 0x10000, 0x1000, offset=0x1000),
            *(sample(2, 0x10000 + at) for at in range(0, 0x400, 8))]
    for kernel, is_named in [(os.uname().release, True), ("3.4.0", False)]:
        samples = samples_in(file_mode(code, features={4: perf.string(kernel)}))
        assert any(user_symbols(one) == ["main"] for one in samples) == is_named


@pytest.mark.parametrize("kind", [81, 83])
def test_records_straddle_compressed_ones(kind):
    records = many_samples(400)
    plain = samples_in(file_mode(records))
    assert len(plain) == 400 and samples_in(file_mode(compressed(records, kind))) == plain


def test_records_are_put_in_order_across_rounds():
    samples = samples_in(file_mode([
        sample(5, 0x10001), sample(30, 0x10003), FINISHED_ROUND,
        mmap(20, "/absent/libz.so", 0x10000), sample(25, 0x10002), FINISHED_ROUND]))
    assert [one["time_ns"] for one in samples] == [5, 25, 30]
    assert modules(samples) == [None, "/absent/libz.so", "/absent/libz.so"]


def test_without_times_records_keep_their_order():
    def mapping(path):
        return record(1, words(10 << 32 | 10, 0x10000, 0x1000, 0) + perf.padded(path), perf.USER)
    hit = record(9, words(0x10001, 10 << 32 | 10), perf.USER)
    assert modules(samples_in(file_mode(
        [mapping("/absent/a"), hit, mapping("/absent/b"), hit],
        [perf.attr(fields=perf.IP | perf.TID, flags=0)]))) == ["/absent/a", "/absent/b"]


@pytest.mark.parametrize("name, module", [("next", None), ("a title", "/absent/libz.so")])
def test_an_exec_without_its_flag_is_told_from_a_renaming(name, module):
    records = [LIBRARY, comm(2, name), mmap(3, "/absent/next", 0x20000), sample(4, 0x10001)]
    samples = samples_in(file_mode(records, [perf.attr(flags=perf.SAMPLE_ID_ALL)]))
    assert (samples[0]["comm"], modules(samples)) == (name, [module])


def test_a_deferred_user_chain_joins_the_samples_with_its_cookie():
    def in_kernel(time, cookie, tid=10):
        return sample(time, perf.CONTEXT_KERNEL, 0xffffffff81000000, perf.CONTEXT_DEFERRED,
                      cookie, tid=tid, mode=perf.KERNEL)
    samples = samples_in(file_mode([
        LIBRARY, in_kernel(2, 76), in_kernel(3, 77), in_kernel(4, 77, tid=11), FINISHED_ROUND,
        FINISHED_ROUND, in_kernel(5, 77), sample(6, 0x10005, tid=12), FINISHED_ROUND,
        record(22, words(77, 2, 0x10010, 0x10021) + trailer(7), perf.USER)]))
    assert [one["time_ns"] for one in samples] == [2, 3, 4, 5, 6]
    assert [[at for at in stack if at < 0x1000] for stack in addresses(samples)] == [
        [], [0x10, 0x20], [], [0x10, 0x20], [5]]


def test_the_closing_total_of_losses_is_not_counted_twice():
    info = info_of(file_mode([
        record(2, words(perf.EVENT_ID, 30) + trailer(5)), record(13, words(4) + trailer(6)),
        record(13, words(900) + trailer(0), 1 << 15), record(13, words(42) + trailer(0))],
        [perf.attr(read_format=16)]))
    assert (info["lost"], info["losses"]["ring"], info["losses"]["hardware"]) == (46, 42, 4)


def test_unknown_records_are_counted_and_payloads_passed_over():
    payload = sample(9, 0x10001)
    info = info_of(file_mode([
        record(50, bytes(32)), record(200), record(32769, bytes(5)), sample(1, 0x10001, event=99),
        record(71, words(len(payload)) + bytes(32)) + payload, sample(2, 0x10001)],
        [perf.attr(), perf.attr(config=2)], {200: b"new"}))
    assert (info["samples"], info["losses"]["unknown_record"]) == (1, 4)
    assert [event["name"] for event in info["events"]] == ["cpu-clock", "page-faults"]


@pytest.mark.parametrize("clue, machine", [
    (mmap(0, "[kernel.kallsyms]_text", 1, offset=0xffffffc000080000, mode=1), "aarch64"),
    (mmap(0, "/lib/arm-linux-gnueabihf/libc.so.6", 0x10000), "arm")], ids=["kernel", "library"])
def test_a_missing_architecture_is_guessed(clue, machine):
    assert info_of(perf.pipe_mode([clue, sample(1, 0x10001)]))["properties"]["arch"] == machine


def test_simpleperf_records_that_no_recording_at_hand_has():
    kallsyms = b"".join(b"%x T f%d\n" % (0xffffff8000000000 + n * 16, n) for n in range(5000))
    size = 12 + len(kallsyms)
    whole = struct.pack("<IHHI", 32769, size >> 16, size & 0xffff, len(kallsyms)) + kallsyms
    records = [
        *(record(32772, whole[at:at + 65000]) for at in range(0, size, 65000)), record(32773),
        record(32770, words(2, 5, 0x400) + perf.padded("/absent/libz.so")),
        record(32771, words(0x410, 16, 5) + perf.padded("inflate")),
        record(32774, words(1, 1, 555)),
        *compressed([sample(2, perf.CONTEXT_KERNEL, 0xffffff8000000000 + 4990 * 16,
                            perf.CONTEXT_USER, 0x10011, 0x10010, mode=perf.KERNEL, event=555)], 81)]
    losses = b"record_stat\0kernelspace_lost_records=3,userspace_lost_samples=4\0"
    [one] = samples_in(file_mode(records, [perf.attr(), perf.attr(0)], {129: losses, 134: LIBRARY}))
    assert [frame["symbol"] for frame in one["frames"]] == ["f4990", "inflate", "inflate"]
    assert (one["event"], sonde_json("info", "in")["lost"]) == ("cpu-cycles", 7)


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_cut_file_gives_its_whole_records(is_killed):
    data = file_mode(many_samples(), features={3: perf.string("host")})
    ends = [at + size for at, kind, size in perf.walk(data) if kind == 9]
    if is_killed:
        data = data[:48] + bytes(8) + data[56:ends[-1]]
    for size in [*random.Random(1).sample(range(240, len(data)), 25), ends[3], len(data) - 1]:
        info = info_of(data[:size])
        assert (info["samples"], info["interrupted"]) == (sum(end <= size for end in ends), True)


def test_a_killed_file_may_end_in_zeros():
    data = file_mode(many_samples())
    assert info_of(data[:48] + bytes(8) + data[56:] + bytes(999))["samples"] == 40


@pytest.mark.parametrize("bad", [record(9, bytes(16)), bytes(8), record(81, b"no zstd")],
                         ids=["fields", "size", "zstd"])
def test_damage_is_named_by_file_and_offset(bad):
    data = file_mode([*many_samples(), bad, sample(99, 0x10001)])
    assert info_of(data, status=1)["samples"] == 40
    offset = len(file_mode(many_samples()))
    assert f"in is damaged at offset {offset}: " in sonde("report", "in", status=1).stderr


@pytest.mark.parametrize("data, cause", [
    (b"2ELIFREP" + bytes(200), "big-endian"), (b"PERFFILE" + bytes(200), "older than 3.4"),
    (file_mode([LIBRARY])[:60], "cut at offset 60"), (file_mode([LIBRARY])[:150], "offset 24"),
    (file_mode([LIBRARY], [perf.attr()] * 16385), "limit of 16384")], ids=range(5))
def test_what_cannot_be_read_is_refused_in_one_line(data, cause):
    message = sonde("info", "-i", "-", input=data, text=False, status=1).stderr.decode()
    assert cause in message and message.count("\n") == 1


@pytest.mark.parametrize("form", ["perf", "pipe", "compressed", "simpleperf"])
def test_corruption_gives_results_or_a_message(program, form):
    if form == "perf":
        perf.perf_record("in", *CLOCK, "--call-graph", "dwarf,256", program, "10")
    table = b"/absent/libz.so\0" + struct.pack("<IQIQI", 2, 0, 1, 0, 99) + b"f\0"
    message = b"\x0a\x02/a\x10\x02\x22\x07\x08\x01\x10\x02\x1a\x01f\x32\x02\x08\x01"
    data = {
        "perf": lambda: Path("in").read_bytes(),
        "pipe": lambda: perf.pipe_mode([record(80, words(6) + perf.string("arm")),
                                        *many_samples(5)]),
        "compressed": lambda: file_mode(compressed(many_samples(), 83)),
        "simpleperf": lambda: file_mode(many_samples(5), features={
            128: struct.pack("<I", len(table)) + table, **SIMPLEPERF,
            132: struct.pack("<I", len(message)) + message})}[form]()
    assert samples_in(data)
    chance = random.Random(form)
    for _ in range(40):
        damaged = bytearray(data)
        for _ in range(chance.randint(1, 6)):
            damaged[chance.randrange(8, len(data))] = chance.choice([0, 255, chance.randrange(256)])
        Path("in").write_bytes(damaged)
        done = sonde("export", "-f", "folded", "in", status=None)
        assert done.returncode == 0 or (done.returncode == 1 and "sonde: in " in done.stderr)
