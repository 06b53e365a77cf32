"""What `record --heap` counts, in programs whose allocations are known."""

import os
import re
import signal
import struct
from pathlib import Path

import pytest
from heap_support import FAMILY, MB, own_bytes, record_heap, rows, serving, thrice
from recording import callers, ordinary_user
from remote_support import wait_until
from support import BUILD, SANITIZED, compile_program, need, read_samples, run, sonde, sonde_json

NEWS = {"plain": 1000, "array": 3000, "aligned": 2048, "nothrow": 4000}
ALLOCATORS = {"libc": (), "jemalloc": ("libjemalloc.so.2", "mallocx", "dallocx"),
              "tcmalloc": ("libtcmalloc_minimal.so.4", "tc_malloc", "tc_free"),
              "mimalloc": ("libmimalloc.so.2", "mi_malloc", "mi_free")}
PAGES = 65536


def library(name):
    need("gcc")
    path = run("gcc", f"-print-file-name={name}").stdout.strip()
    if path == name:
        pytest.skip(f"{name} is not installed")
    return path


def test_each_function_of_c_counts_once_and_failures_not_at_all(allocations):
    record_heap(allocations, "family")
    assert own_bytes("alloc") == {**thrice(FAMILY), "outgrown": 40, "not_moved": 500}
    assert own_bytes("live") == {**FAMILY, "not_moved": 500}
    assert rows("alloc")["by_calloc"]["self_allocations"] == 3
    assert rows("alloc")["main"]["total_error"] == 0
    for sample in read_samples("sonde.data", "--no-inline"):
        assert sample["stop"] == "root" and "main" in callers(sample)


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_new_and_an_allocators_own_functions_count_once(allocator):
    flags, expected = [], NEWS
    if ALLOCATORS[allocator]:
        name, allocate, release = ALLOCATORS[allocator]
        flags = [library(name), f"-DALLOCATE={allocate}", f"-DRELEASE={release}"]
        flags += ["-Wl,-z,relro,-z,now"] * (allocator != "tcmalloc")
        expected = {**NEWS, "own": 5000}
    program = compile_program("allocations", "allocations.cc", *flags, compiler="g++")
    # Debian's mimalloc is built as C, and aborts in place of throwing.
    words = [program, *["throw"] * (allocator != "mimalloc")]
    assert record_heap(*words).stdout == run(*words).stdout
    assert own_bytes("alloc") == thrice(expected)
    assert own_bytes("live") == expected
    assert not [name for name in rows("alloc") if name in ("mmap", "mmap64")]


@pytest.mark.skipif(SANITIZED, reason="Sonde gets the allocator too, which ASan forbids")
def test_a_preloaded_allocator_is_seen_whoever_preloads_it(allocations):
    jemalloc = library("libjemalloc.so.2")
    script = f'"$0" phases; LD_PRELOAD={jemalloc} "$0" phases'
    record_heap("sh", "-c", script, allocations, env={**os.environ, "LD_PRELOAD": jemalloc})
    assert own_bytes("live") == {"late": 10 * MB}


def test_the_library_touches_no_block_that_is_free(allocations):
    strict = compile_program("strict.so", "strict_malloc.c", "-shared", "-fPIC")
    record_heap("env", f"LD_PRELOAD={strict}", allocations, "phases")
    assert own_bytes("live") == {"late": 5 * MB}


def test_rust():
    need("rustc")
    run("rustc", "-o", "allocations", Path(__file__).parent / "programs" / "allocations.rs")
    record_heap("./allocations")
    assert rows("live")["kept_bytes"]["total_period"] == 70000


def test_another_librarys_constructor_is_seen(allocations):
    early = compile_program("allocations.so", "allocations.c", "-O0", "-shared", "-fPIC",
                            "-DAS_LIBRARY")
    record_heap("env", f"LD_PRELOAD={early}", allocations, "none")
    assert own_bytes("live") == {"in_constructor": 4321}


def test_mappings_are_told_apart_and_freed_by_the_page(allocations):
    record_heap(allocations, "mappings", interval="1G")
    live = rows("live")
    assert {name: live[name]["total_period"] for name in ("mapped", "mapped_over", "remapped")} == {
        "mapped": 5 * PAGES, "mapped_over": 2 * PAGES, "remapped": 3 * PAGES}
    assert "reserved" not in rows("alloc")
    assert {name: row["self_period"] for name, row in live.items() if row["self"]} == {
        "mmap": 7 * PAGES, "mremap": 3 * PAGES}


def test_sampling_has_no_bias_by_size_and_states_its_error(allocations):
    interval = 2048
    record_heap(allocations, "sizes", interval, interval=interval)
    sizes = {"tiny": 16, "small": interval // 16, "near_interval": interval, "huge": 4 * interval}
    for event, kept in ("alloc", 1), ("live", 0.5):
        found = rows(event)
        for tenths, (name, size) in enumerate(sizes.items(), 1):
            truth, row = tenths * 1600 * interval * kept, found[name]
            assert 0 < row["self_error"] < 0.09 * truth
            # Six standard deviations. Counts have the error of their rounding too.
            assert abs(row["self_period"] - truth) < 3 * row["self_error"], (event, row)
            assert abs(row["self_allocations"] * size - truth) < 3 * row["self_error"] + truth / 20


def test_threads_lose_nothing_and_forks_among_them_do_not_hang(allocations):
    record_heap(allocations, "threads")
    assert own_bytes("alloc") == {"in_thread": 4 * 5000 * 100, "in_child": 70}
    assert own_bytes("live") == {"in_thread": 100, "in_child": 70}
    info = sonde_json("info")
    assert info["lost"] == 0 and list(info["stops"]) == ["root"]
    assert not any("libsonde" in row["module"] and row["self"] for row in rows("alloc").values())


def test_a_block_is_its_own_processes_until_that_calls_exec(allocations):
    record_heap(allocations, "children")
    assert own_bytes("live") == {"in_parent": MB, "in_child": 2 * MB, "late": 5 * MB}
    assert own_bytes("peak") == {"in_parent": MB, "early": 3 * MB, "middle": 5 * MB}
    first_child = read_samples("sonde.data", "-S", "in_child")[0]["pid"]
    assert own_bytes("peak", "--pid", first_child) == {"in_child": 2 * MB}


def test_a_stack_beyond_one_copy_is_complete(allocations):
    record_heap(allocations, "deep", interval="4k")
    [sample] = read_samples("sonde.data", "-e", "alloc", "-S", "late")
    assert (callers(sample).count("descend"), sample["stop"]) == (51, "root")


def test_a_killed_program_leaves_live_and_peak(allocations):
    record_heap(allocations, "killed", interval="4k", status=128 + signal.SIGKILL)
    assert own_bytes("live") == {"late": 5 * MB}
    assert own_bytes("peak") == {"early": 3 * MB, "middle": 5 * MB}


@pytest.mark.parametrize("options", [("-e", "cpu-clock:u"), ("--engine", "signal")])
def test_beside_cpu_samples_for_an_ordinary_user(allocations, scenes, options):
    with ordinary_user(allocations, scenes, BUILD / "libsonde-heap.so") as (directory, as_user):
        run("./sonde", "record", "--heap=4k", *options, "--", "sh", "-c",
            "./allocations phases; ./scenes chain 0.2", **as_user)
        recording = ("-i", directory / "sonde.data")
        assert own_bytes("live", *recording)["late"] == 5 * MB
        assert rows("cpu-clock", *recording)["main"]["total"] > 5


def test_python_lines_have_their_small_objects():
    need("/usr/bin/python3")
    Path("objects.py").write_text("import os\n"
                                  "def floats(kept):\n"
                                  "    for i in range(len(kept)):\n"
                                  "        kept[i] = i + 0.5\n"
                                  "def large():\n"
                                  "    return bytes(30 << 20)\n"
                                  "kept = [None] * 400000\n"
                                  "floats(kept)\n"
                                  "large()\n"
                                  "os._exit(0)\n")
    record_heap("/usr/bin/python3", "-S", "objects.py", interval="8k")
    live, peak = rows("live"), rows("peak")
    # Its arenas must not count as well.
    assert abs(live["floats"]["total_period"] - 400000 * 24) < 3 * live["floats"]["total_error"]
    assert live["floats"]["total_error"] < MB
    assert "large" not in live and 30 * MB <= peak["large"]["total_period"] < 31 * MB
    [sample] = [each for each in read_samples("sonde.data", "-e", "alloc", "-S", "large")
                if each["period"] > MB]
    assert [(frame["symbol"], frame["line"]) for frame in sample["frames"]
            if frame["runtime"] == "python"] == [("large", 6), ("<module>", 9)]


def test_sigusr2_writes_snapshots_that_diff_compares(allocations):
    with serving(allocations, "--heap=4k") as (recorder, request):
        snapshots = []
        for _ in range(2):
            request()
            request()
            recorder.send_signal(signal.SIGUSR2)
            snapshots.append(recorder.stderr.readline().split()[-1])
        request()
    assert [own_bytes("live", "-i", path)["early"] for path in (*snapshots, "sonde.data")] == [
        2 * MB, 4 * MB, 5 * MB]
    assert rows("alloc", "-i", snapshots[1])["early"]["self_allocations"] == 4
    assert re.search(r"grew +early\n", sonde("diff", "-e", "live", *snapshots).stdout)


def count_segments(path):
    data, at, count = Path(path).read_bytes(), 16, 0
    while at + 8 <= len(data):
        kind, _, size = struct.unpack_from("<HHI", data, at)
        at, count = at + 16 + size, count + (kind == 1)
    return count


def test_sums_outlast_segments_and_forget_threads_and_processes_that_have_gone(allocations):
    count = 67000
    with serving(allocations, "--heap=1") as (recorder, request):
        request(f"strangers {count}")
        wait_until(lambda: Path("sonde.data").exists() and count_segments("sonde.data") == 2,
                   "a new segment")
        request(3)
        recorder.send_signal(signal.SIGUSR2)
        snapshot = recorder.stderr.readline().split()[-1]
    expected = {("live", "early"): 2 * MB, ("live", "in_child"): 7 * count // 1000,
                ("alloc", "small"): 100 * (count + 3), ("peak", "small"): 100}
    for path in snapshot, "sonde.data":
        found = {(row["event"], row["symbol"]): row["self_period"]
                 for row in sonde_json("report", "-i", path, "--no-inline")["rows"]}
        assert expected.items() <= found.items()
    assert len(sonde_json("report", "-i", snapshot, "--sort", "comm")["rows"]) < count // 4


def test_the_program_goes_on_without_its_recorder(allocations):
    with serving(allocations, "--heap=1") as (recorder, request):
        request()
        wait_until(lambda: "early" in sonde("report", "-e", "live", status=None).stdout, "a flush")
        recorder.kill()
        recorder.wait()
        request(5000)
        request(5000)
    assert own_bytes("live") == own_bytes("peak") == {"early": MB}


def test_what_a_stopped_recorder_loses_is_told(allocations):
    with serving(allocations, "--heap=1") as (recorder, request):
        request()
        recorder.send_signal(signal.SIGSTOP)
        os.waitpid(recorder.pid, os.WUNTRACED)
        request(5000)
        recorder.send_signal(signal.SIGCONT)
    assert sonde_json("info")["lost"] + rows("alloc")["small"]["self"] == 5000
    assert sonde_json("info")["lost"] > 4000


def test_the_report_says_how_much_of_the_rss_is_heap(allocations):
    with serving(allocations, "--heap=4k") as (_, request):
        for _ in range(40):
            request()
        wait_until(lambda: int(sonde_json("info")["properties"].get("top_rss_bytes", 0)) > 40 * MB,
                   "the RSS")
    head = sonde("report").stdout.split("\n\n")[0]
    assert "its peak was 40." in head
    assert 80 < int(head.split("it explains ")[1].split("%")[0]) < 100


@pytest.mark.parametrize("flags, scene, reason", [
    (["-DWITH_OWN_MALLOC"], "phases", "an allocator is linked into the program"),
    (["-fsanitize=address"], "none", "a sanitizer"),
    ([], "sandbox", "a seccomp filter")])
def test_the_first_lines_say_what_was_not_seen(allocations, flags, scene, reason):
    if flags:
        allocations = compile_program("allocations", "allocations.c", "-O0", *flags)
    record_heap(allocations, scene)
    line = sonde("report").stdout.splitlines()[1]
    assert reason in line and "-e page-faults" in line
    assert "late" not in rows("alloc")


def test_what_cannot_load_the_library_is_refused_or_told(allocations):
    static = compile_program("static", "allocations.c", "-O0", "-static")
    errors = sonde("record", "--heap", static, "none", status=1).stderr
    assert "statically linked" in errors and "-e page-faults" in errors
    assert not Path("sonde.data").exists()
    record_heap("sh", "-c", "./static touch; true")
    head = sonde("report").stdout.split("\n\n")[0]
    assert "-e page-faults" in head and ("was not seen" in head or "unseen_memory" in head)


@pytest.mark.parametrize("options, message", [(["--heap=0"], "not a size"),
                                              (["--heap=2G"], "more than 1G"),
                                              (["--heap", "--keep-last", "1"], "exclude")])
def test_bad_options(options, message):
    assert message in sonde("record", *options, "true", status=2).stderr
