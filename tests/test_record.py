"""`sonde record` of a command: the stacks that it finds."""

import json
import os
import platform
import re
import resource
import shutil
import sys
from collections import Counter

import pytest
from attaching import finish, running
from configs import wait_for
from recording import assert_stacks, callers, ordinary_user, record, with_leaf
from support import IS_ROOT, SONDE, compile_program, read_samples, run, sonde, sonde_json

NO_TABLES = "-fno-asynchronous-unwind-tables"
on_x86_64 = pytest.mark.skipif(platform.machine() != "x86_64", reason="runs x86-64 code")


def plugin(name, *flags, frame_bytes=64):
    return compile_program(name, "plugin.c", f"-DNAME=in_{name}", f"-DFRAME_BYTES={frame_bytes}",
                           *flags)


def test_stacks_are_complete_and_in_proportion(scenes):
    samples = with_leaf(record(scenes, "chain", "0.4"), "leaf")
    for sample in samples:
        assert callers(sample)[2:4] == ["chain", "main"] and callers(sample)[-1] == "_start"
        assert sample["stop"] == "root"
    counts = Counter(callers(sample)[1] for sample in samples)
    assert set(counts) == {"heavy", "light"} and counts["heavy"] > 1.5 * counts["light"]


def test_an_ordinary_user_needs_no_flags(scenes):
    with ordinary_user(scenes) as (directory, options):
        done = run("./sonde", "record", "--", "./scenes", "chain", **options,
                   preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_MEMLOCK, (65536, 65536)))
        assert "% of stacks are complete" in done.stderr
        assert " leaf\n" in run("./sonde", "report", **options).stdout
        assert (directory / "sonde.data").stat().st_mode & 0o777 == 0o600
        samples = with_leaf(read_samples(directory / "sonde.data"), "leaf")
    assert {sample["stop"] for sample in samples} == {"root"}


@pytest.mark.skipif(not IS_ROOT, reason="kernel frames need privilege")
def test_kernel_frames_are_named_and_lead_to_user_frames():
    samples = record("dd", "if=/dev/urandom", "of=/dev/null", "bs=1M", "count=40")
    reading = [sample for sample in samples
               if any(frame["symbol"] == "vfs_read" for frame in sample["frames"])]
    assert len(reading) >= 10
    for sample in reading:
        kinds = [frame["kernel"] for frame in sample["frames"]]
        assert kinds == sorted(kinds, reverse=True) and not kinds[-1]
        assert sample["stop"] == "root"


@pytest.mark.parametrize("flags", ["-fuse-ld=gold", "-fuse-ld=lld", "-fuse-ld=lld -no-pie",
                                   "-fuse-ld=mold", "-static", "-Wl,--build-id=none",
                                   "-Wl,-z,noseparate-code", "-fuse-ld=bfd", "-fuse-ld=bfd -no-pie",
                                   "-fuse-ld=gold -no-pie", "-fuse-ld=mold -no-pie"])
def test_addresses_are_the_linkers_own(flags):
    program = plugin("app", *flags.split())
    start, size = next((int(line.split()[0], 16), int(line.split()[1], 16))
                       for line in run("nm", "-S", program).stdout.splitlines()
                       if line.endswith(" in_app"))
    samples = with_leaf(record(program, options=["-F", "4000"]), "in_app")
    assert_stacks(samples, ["in_app", "plugin_entry", "main"])
    for sample in samples:
        assert start <= int(sample["frames"][0]["address"], 16) < start + size
        assert sample["frames"][0]["module"] == str(program)


@pytest.mark.parametrize("depth", [4, 40])
def test_deep_stacks(scenes, depth):
    samples = with_leaf(record(scenes, "deep", depth), "leaf")
    assert_stacks(samples, ["leaf"] + ["descend"] * depth + ["deep", "main"])


def test_a_stack_beyond_the_copy_is_cut_and_says_so(scenes):
    options = ["--call-graph", "dwarf,8192", "--no-join"]
    samples = with_leaf(record(scenes, "deep", 40, options=options), "leaf")
    assert_stacks(samples, ["leaf"] + ["descend"] * 7, "copy_ended")
    assert {name for sample in samples for name in callers(sample)} == {"leaf", "descend"}


def test_threads_have_their_own_names_and_roots(scenes):
    samples = with_leaf(record(scenes, "threads", "first", "second"), "leaf")
    assert {sample["comm"] for sample in samples} == {"scenes", "first", "second"}
    assert_stacks([sample for sample in samples if sample["tid"] != sample["pid"]],
                  ["leaf", "worker"])


def test_a_forked_child_has_its_parents_mappings(scenes):
    samples = with_leaf(record(scenes, "forks"), "leaf")
    assert len({sample["pid"] for sample in samples}) == 2
    assert {(callers(sample)[1], sample["stop"]) for sample in samples} == {
        ("in_child", "root"), ("heavy", "root")}


def test_no_inherit_leaves_children_out(scenes):
    samples = with_leaf(record(scenes, "forks", options=["--no-inherit"]), "leaf")
    assert_stacks(samples, ["leaf", "heavy"])


def test_exec_from_a_thread(scenes):
    samples = record(scenes, "exec_in_thread", plugin("next"), options=["-F", "4000"])
    assert_stacks(with_leaf(samples, "leaf"), ["leaf", "light", "exec_in_thread"])
    assert {sample["comm"] for sample in with_leaf(samples, "in_next")} == {"next"}


def test_signal_handlers(scenes):
    for sample in with_leaf(record(scenes, "signalled"), "leaf"):
        assert callers(sample)[1] == "handler" and "signalled" in callers(sample)
        assert sample["stop"] == "root"


def test_a_handler_on_its_own_stack_is_cut_there(scenes):
    assert_stacks(with_leaf(record(scenes, "signalled", "elsewhere"), "leaf"),
                  ["leaf", "handler"], "stack_switch")


@on_x86_64
def test_a_coroutine_ends_at_its_entry_and_no_table_is_blamed(scenes):
    assert_stacks(with_leaf(record(scenes, "coroutine"), "leaf"), ["leaf", "called_back"],
                  "stack_switch")


def test_the_vdso(scenes):
    samples = [sample for sample in record(scenes, "clocks")
               if any(frame["module"] == "[vdso]" for frame in sample["frames"])]
    assert len(samples) >= 10
    assert all(sample["stop"] == "root" and "clocks" in callers(sample) for sample in samples)


def test_libraries_that_reuse_an_address(scenes):
    first = plugin("first", "-shared", "-fPIC")
    second = plugin("second", "-shared", "-fPIC", frame_bytes=72)
    done = sonde("record", "-F", "4000", "--", scenes, "plugins", first, second, first)
    assert len(set(done.stdout.split())) == 1, "the loader did not reuse the address"
    seen = []
    for sample in with_leaf(read_samples("sonde.data"), "leaf"):
        assert callers(sample)[3:5] == ["plugin_entry", "plugins"] and sample["stop"] == "root"
        if callers(sample)[2] not in seen[-1:]:
            seen.append(callers(sample)[2])
    assert seen == ["in_first", "in_second", "in_first"]


def test_hundreds_of_short_lived_children():
    """Two programs at the same addresses, with different frames, four at a time."""
    for name, frame_bytes in [("odd", 64), ("even", 200)]:
        plugin(name, "-no-pie", frame_bytes=frame_bytes)
    script = "for i in $(seq 50); do ./odd & ./even & ./odd & ./even & wait; done"
    samples = record("sh", "-c", script)
    for name in ("odd", "even"):
        own = with_leaf(samples, f"in_{name}", least=500)
        assert_stacks(own, [f"in_{name}", "plugin_entry", "main"])
        assert {sample["comm"] for sample in own} == {name}
        assert len({sample["pid"] for sample in own}) > 90
    assert "no_mapping" not in sonde_json("info")["stops"]


def test_a_program_that_is_overwritten_between_runs():
    plugin("old", "-no-pie")
    plugin("new", "-no-pie", frame_bytes=200)
    script = "cp old app; ./app; read line; cp new app; ./app; read line; cp old app; ./app"
    with running(SONDE, "record", "-F", "4000", "sh", "-c", script) as recording:
        # Each build must be read before it is gone.
        for name in "in_old", "in_new":
            wait_for(lambda: name in sonde("script", status=None).stdout)
            print(file=recording.stdin, flush=True)
        finish(recording)
    samples = read_samples("sonde.data", "--no-inline")
    by_pid = {sample["pid"]: callers(sample)[0] for sample in samples
              if callers(sample)[1:2] == ["plugin_entry"] and not sample["frames"][0]["kernel"]}
    assert list(by_pid.values()) == ["in_old", "in_new", "in_old"]


@on_x86_64
def test_generated_code_is_crossed_by_its_frame_pointer(scenes):
    assert_stacks(with_leaf(record(scenes, "generated"), "leaf"),
                  ["leaf", "called_back", None, "generated", "main"])


@on_x86_64
def test_generated_code_without_a_frame_pointer_gets_a_remedy_of_its_own():
    program = """if True:
        import ctypes, mmap
        page = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, 7)
        # The jump hides the way to the return.
        # push %rbp; xor %ebp,%ebp; lea 2f,%rax; 1: dec %rdi; jnz 1b; jmp *%rax; 2: pop %rbp; ret
        page.write(bytes.fromhex("55 31ed 488d0507000000 48ffcf 75fb ffe0 5d c3"))
        address = ctypes.addressof(ctypes.c_char.from_buffer(page))
        ctypes.CFUNCTYPE(None, ctypes.c_long)(address)(300_000_000)
        """
    summary = sonde("record", "--", sys.executable, "-c", program).stderr
    assert "no_unwind_info in //anon" in summary and "keep frame pointers" in summary
    assert "-XX:" not in summary


@pytest.mark.parametrize("caller_flags", [[], ["-fno-omit-frame-pointer"]])
def test_code_without_tables_has_its_true_callers(caller_flags):
    program = compile_program("scenes", "scenes.c", *caller_flags)
    library = plugin("bare", "-shared", "-fPIC", NO_TABLES)
    sonde("record", "--", program, "plugins", library)
    for sample in with_leaf(read_samples("sonde.data"), "leaf"):
        assert callers(sample)[:4] == ["leaf", "called_back", "in_bare", "plugin_entry"]
        assert "main" in callers(sample) and sample["stop"] == "root"


def test_frame_pointer_chains():
    program = compile_program("scenes", "scenes.c", "-fno-omit-frame-pointer")
    samples = with_leaf(record(program, "deep", 200, options=["--call-graph", "fp"]), "leaf")
    assert_stacks(samples, ["leaf"] + ["descend"] * 100, "chain_ended")


def test_no_stacks(scenes):
    samples = with_leaf(record(scenes, "chain", options=["--call-graph", "none"]), "leaf")
    assert {(len(sample["frames"]), sample["stop"]) for sample in samples} == {(1, "not_requested")}


@pytest.mark.parametrize("options, period", [(["-F", "500"], 2000000), (["-c", "250000"], 250000)])
def test_rate(scenes, options, period):
    samples = record(scenes, "chain", options=["-e", "cpu-clock", *options])
    assert {sample["period"] for sample in samples} == {period}
    assert 0.5 < len(samples) * period / 0.3e9 < 2


def test_the_highest_rate():
    sonde("record", "-F", "max", "--call-graph", "none", "true")
    assert int(re.search(r" at (\d+) Hz", sonde("info").stdout)[1]) > 999


def test_kept_and_lost_samples_add_up(scenes):
    """The recorder is stopped for most of 0.7 s of work, and the rings hold a few samples."""
    summary = sonde("record", "-m", "256K", "--", scenes, "stops_recorder").stderr
    info = sonde_json("info")
    assert info["lost"] > 300 and "a ring was full" in summary
    assert 0.7 < (info["samples"] + info["lost"]) / 700 < 1.5
    assert "samples were lost" in sonde("export", "--format", "folded").stderr


def test_names_outlive_the_binary(scenes):
    shutil.copy(scenes, "app")
    before = record("./app", "chain", "0.1")
    os.remove("app")
    assert read_samples("sonde.data", "--no-inline") == before
    with_leaf(before, "leaf")


def test_a_recording_can_go_through_a_pipe(scenes):
    done = sonde("record", "-o", "-", "--", "sh", "-c", f"echo said; {scenes} chain 0.1",
                 text=False)
    assert b"said" in done.stderr
    info = json.loads(sonde("info", "--json", "-i", "-", input=done.stdout, text=False).stdout)
    assert info["samples"] > 10 and not info["interrupted"]
