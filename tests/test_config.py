"""`record --config`: Perfetto's configs, read and run."""

import os
import platform
import signal
from pathlib import Path

import pytest

import guest
from attaching import finish, need_kernel_samples, recorder, started
from configs import CLOCK, FAULTS, STACKS, config, fault, source, touched, wait_for
from support import (CORPUS, IS_ROOT, SANITIZED, SONDE, compile_program, need, need_own_mounts,
                     read_samples, run, sonde, sonde_json, with_tracefs)

PAGES = 30
IN_KERNEL = ["dd", "if=/dev/urandom", "of=/dev/null", "bs=1M", "count=40"]
CPUS = sorted(os.sched_getaffinity(0))
# The ring of FAULTS holds every sample of a test, and only root may lock so much.
needs_root = pytest.mark.skipif(not IS_ROOT, reason="it takes more locked memory than a user has")


@pytest.fixture(scope="module")
def batches(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("config") / "batches", "batches.c")


def check(text, *options, **run_options):
    return sonde("record", "--config", "-", "--check", *options, input=text, **run_options)


def record(sources, *command, options=(), pages=PAGES, **run_options):
    sonde("record", "--config", config(*sources), *options, "--", *command, input=f"{pages}\n",
          **run_options)
    return read_samples("sonde.data", "--no-inline")


def test_check_prints_the_defaults_and_records_nothing():
    done = check(source(STACKS))
    for line in ("timebase: cpu-clock", "frequency: 10", "clock: monotonic_raw",
                 "user_frames: dwarf", "kernel_frames: false", "ring_buffer_pages: 256",
                 "ring_buffer_read_period_ms: 100", "unwind_state_clear_period_ms: 300000"):
        assert f"  {line}\n" in done.stdout
    assert not done.stderr and not os.listdir()
    assert "duration_ms: 2500\n" in check("duration_ms:7 " + source(""), "--duration=2.5").stdout


def test_spellings_agree():
    plain = check(source("timebase { frequency: 50 } callstack_sampling { kernel_frames: true "
                         'scope { target_cmdline: "a" target_cmdline: "b" } }')).stdout
    assert "target_cmdline: b" in plain
    for text in ("timebase: < frequency: 0x32 >; # a comment\ncallstack_sampling: {\n"
                 "kernel_frames: true, scope { target_cmdline: ['a', \"b\"] } }",
                 'all_cpus: true sampling_frequency: 50 kernel_frames: true '
                 'target_cmdline: "a" target_cmdline: "b"'):
        assert check(source(text).replace("\n", "\r\n")).stdout == plain


@pytest.mark.parametrize("settings, message", [
    ("timebase { frequncy: 1 }", "2:12: "),
    ("ring_buffer_pages: 100", "2:20: ring_buffer_pages must be a power of two"),
    ("timebase { counter: CYCLES }", "2:21: "),
    ("timebase { period: 1 frequency: 2 }", "2:22: "),
    ("timebase { poll_period_ms: 5 } callstack_sampling {}", "2:32: callstack_sampling and poll"),
    ("followers {}", "2:1: a follower needs"),
])
def test_errors_have_their_place(settings, message):
    done = check(source(settings), status=1)
    assert done.stderr.startswith(f"sonde: standard input:{message}") and not done.stdout


def test_notices():
    done = check('buffers { size_kb: 1 } data_sources { config { name: "linux.ftrace" } }'
                 + source("callstack_sampling { scope { process_shard_count: 3 } }")
                 + source("timebase { timestamp_clock: PERF_CLOCK_BOOTTIME } "
                          "callstack_sampling { scope { process_shard_count: 5 } }"))
    for words in "buffers has no meaning", "linux.ftrace is skipped", "not 5", "one clock":
        assert words in done.stderr
    assert done.stdout.count("process_shard_count: 3") == done.stdout.count("monotonic_raw") == 2


@pytest.mark.parametrize("name", ["cpu-profiling-L208", "cpu-profiling-L56", "traced_perf",
                                  "scheduling-blockages-L403"])
def test_perfettos_own_configs(name):
    path = CORPUS / "text" / f"perfetto-{name}.cfg"
    if not path.exists():
        pytest.skip(f"the corpus has no {path.name}")
    assert (sonde("record", "--check", "--config", path).stdout.count("timebase:")
            == path.read_text().count('"linux.perf"'))


@pytest.mark.parametrize("options", [["-e", "cycles"], ["-F", "9"], ["-k", "monotonic"], ["-C0"],
                                     ["--call-graph", "dwarf"], ["--shards", "2"], ["--shard=0"]])
def test_options_that_a_config_replaces(options):
    assert "config" in check(source(""), *options, status=2).stderr


@needs_root
def test_sources_share_one_recording(batches):
    samples = record([f"{FAULTS} {STACKS}", f"{FAULTS} {STACKS}",
                      "timebase { raw_event { type: 1 config: 2 } period: 1 name: 'bare' }"],
                     batches)
    assert [sample["stop"] for sample in touched(samples)] == ["root"] * 2 * PAGES
    first, second, bare = sonde_json("info")["events"]
    assert second == {**first, "name": first["name"] + "#2"}
    assert bare["name"] == "bare" and bare["samples"] >= first["samples"]
    assert {(sample["stop"], len(sample["frames"])) for sample in samples
            if sample["event"] == "bare"} == {("not_requested", 0)}
    # Three sources that were written one after another would step back in time twice a flush.
    changes = sum(a["event"] != b["event"] for a, b in zip(samples, samples[1:]))
    assert changes >= PAGES


@needs_root
def test_followers(batches):
    if tuple(map(int, platform.release().split(".")[:2])) < (6, 12):
        pytest.skip("inherited events read their group since Linux 6.12")
    samples = record([CLOCK, FAULTS.replace("period: 1", "period: 5") + STACKS + """
        followers { counter: SW_TASK_CLOCK name: "time" }
        followers { counter: SW_PAGE_FAULTS_MIN modifiers: EVENT_MODIFIER_COUNT_USERSPACE }"""],
                     "taskset", "-c", CPUS[0], batches, pages=100)
    assert len(touched(samples)) == 20
    for sample in touched(samples)[1:]:
        time, faults = sample["counters"]
        assert time["event"] == "time" and time["value"] > 0 and faults["value"] == 5


def test_tracepoint_with_a_filter():
    path = config("""timebase { period: 1 tracepoint { name: "syscalls/sys_enter_write"
                                                       filter: "count == 3" } }""")
    with_tracefs(SONDE, "record", "--config", path, "sh", "-c", "echo a; echo ab; echo c; echo de")
    assert len(read_samples("sonde.data")) == 2


def test_polled_counts_add_up(batches):
    def totals(pages):
        samples = record(["""timebase { counter: SW_PAGE_FAULTS poll_period_ms: 20 }
                             followers { counter: SW_PAGE_FAULTS_MIN name: "minor" }"""],
                         "sh", "-c", f"{batches}; sleep 0.3", pages=pages)
        assert len(samples) > 1 and not any(sample["frames"] for sample in samples)
        return (sum(sample["period"] for sample in samples),
                sum(sample["counters"][0]["value"] for sample in samples))
    for few, many in zip(totals(0), totals(5000)):
        assert many - few == pytest.approx(5000, abs=100)


@pytest.mark.parametrize("settings, kinds, stop", [
    ("", {False}, "root"),
    ("kernel_frames: true", {False, True}, "root"),
    ("kernel_frames: true user_frames: UNWIND_SKIP", {True}, "not_requested"),
    ("user_frames: UNWIND_FRAME_POINTER", {False}, "chain_ended"),
])
def test_frames(settings, kinds, stop):
    need_kernel_samples()
    samples = record([f"{CLOCK} callstack_sampling {{ {settings} }}"], *IN_KERNEL)
    assert len(samples) > 10, "time in the kernel is sampled, with or without its frames"
    assert {frame["kernel"] for sample in samples for frame in sample["frames"]} == kinds
    assert sum(sample["stop"] == stop for sample in samples) > len(samples) / 2


@needs_root
def test_scope_and_shard(batches):
    sharded = f"{FAULTS} callstack_sampling {{ scope {{ process_shard_count: 2 }} }}"
    samples = record([CLOCK, sharded], "sh", "-c", f"for i in 1 2 3 4; do {batches}; done",
                     options=["--shard", "1"])
    assert sonde_json("info")["shard"] == {"count": 2, "chosen": 1}
    faults = [sample for sample in samples if sample["event"] == "page-faults:u"]
    assert faults
    assert all((sample["stop"] == "out_of_scope") == (sample["pid"] % 2 == 0) for sample in faults)


@needs_root
def test_cpus(batches):
    if CPUS[:2] != [0, 1] or SANITIZED:
        pytest.skip("it needs CPUs 0 and 1, and a build that takes a preloaded library")
    both = ["sh", "-c", f"taskset -c 0 {batches}; taskset -c 1 {batches}"]
    samples = record([f"{FAULTS} target_cpu: 1"], *both)
    assert {sample["cpu"] for sample in samples} == {1}
    for wrong in "target_cpu: 4000", "cpuid: 'zz'":
        assert "no CPU" in sonde("record", "--config", config(wrong), "true", status=1).stderr
    refusing = {**os.environ, "LD_PRELOAD": compile_program("refuse.so", "refuse_cpu.c", "-shared",
                                                            "-fPIC")}
    sonde("record", "--config", config(FAULTS), *both, env=refusing, status=1)
    samples = record([f"{FAULTS} ignore_open_failure: true"], *both, env=refusing)
    assert {sample["cpu"] for sample in samples} == {1}


def test_a_small_ring_shortens_the_copy():
    done = sonde("record", "--config", config(f"{STACKS} ring_buffer_pages: 1"), "true")
    assert "raise ring_buffer_pages" in done.stderr


@needs_root
def test_read_period(batches):
    path = config(f"{FAULTS} {STACKS} ring_buffer_read_period_ms: 1000000", FAULTS)
    with started(batches) as target, recorder("--config", path, "-p", target.pid) as recording:
        fault(target, 3)
        wait_for(lambda: sonde_json("info")["samples"])
        assert sonde_json("info")["events"][0]["samples"] == 0
        recording.terminate()
        finish(recording)
    assert len(touched(read_samples("sonde.data"))) == 3


@needs_root
def test_enqueued_footprint(batches):
    kept = len(touched(record([f"{FAULTS} {STACKS} max_enqueued_footprint_kb: 1"], batches)))
    assert kept < PAGES <= kept + sonde_json("info")["losses"]["queue"]


@needs_root
def test_memory_limit_ends_its_source_alone(batches):
    path = config(f"{CLOCK} max_daemon_memory_kb: 1", f"{FAULTS} {STACKS}")
    with recorder("--config", path, batches) as recording:
        assert recording.stdout.readline()
        note, = wait_for(lambda: sonde_json("info")["notes"])
        assert note["kind"] == "guardrail" and "source 1 was ended" in note["text"]
        recording.communicate(f"{PAGES}\n")
    assert recording.returncode == 0 and len(touched(read_samples("sonde.data"))) == PAGES


def test_memory_limit_ends_the_recording(batches):
    with started(batches) as target:
        done = sonde("record", "--config", config("max_daemon_memory_kb: 1"), "-p", target.pid)
    assert "max_daemon_memory_kb is 1" in done.stderr and not sonde_json("info")["interrupted"]


@needs_root
@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_clearing_drops_binaries_and_keeps_stacks(build_id):
    program = compile_program("batches", "batches.c", f"-Wl,--build-id={build_id}")
    path = config(f"{FAULTS} {STACKS} unwind_state_clear_period_ms: 50")
    with started(program) as target, recorder("--config", path, "-p", target.pid) as recording:
        for turn in 1, 2:
            fault(target, PAGES)
            wait_for(lambda: len(touched(read_samples("sonde.data"))) == turn * PAGES)
            wait_for(lambda: str(program) not in Path(f"/proc/{recording.pid}/maps").read_text())
        recording.terminate()
        finish(recording)
    assert {sample["stop"] for sample in touched(read_samples("sonde.data"))} == {"root"}


@needs_root
def test_a_process_whose_maps_hang(batches):
    need("nsenter")
    need_own_mounts()
    os.mkfifo("hang")
    path = config(f"{FAULTS} {STACKS} remote_descriptor_timeout_ms: 1000")
    with started(batches) as target:
        maps = f"/proc/{target.pid}/task/{target.pid}/maps"
        with started("unshare", "-m", "sh", "-c", f'mount --bind hang {maps} && exec "$@"', "sh",
                     SONDE, "record", "--ready-fd=1", "--config", path, "-p",
                     target.pid) as recording:
            fault(target, PAGES)
            wait_for(lambda: sonde_json("info")["samples"] >= PAGES)
            assert set(sonde_json("info")["stops"]) == {"proc_timeout"}
            run("nsenter", "-m", "-t", recording.pid, "umount", "-l", maps)
            Path("hang").write_text("")
            wait_for(lambda: fault(target, 1) or touched(read_samples("sonde.data")))
            recording.send_signal(signal.SIGINT)
            finish(recording)


def test_a_whole_arm_machine():
    guest.need("aarch64")
    slow = "timebase { frequency: 50 }"
    # Every page fault of a whole machine would be more than an emulator can keep up with.
    unmaps = """timebase { period: 1 tracepoint {
        name: "syscalls/sys_enter_munmap" filter: 'comm == "batches"' } } ring_buffer_pages: 4096"""
    files = [guest.compile_for("aarch64", "batches", "batches.c"),
             config(f"{unmaps} {STACKS}", f"{slow} {STACKS} cpuid: '' target_cpu: 1",
                    "timebase { poll_period_ms: 50 name: 'polled' }", path="all.cfg"),
             config(f"{slow} cpuid: 'ID'", path="id.cfg")]
    out = guest.run(f"""
        set -e
        sonde daemon --socket /tmp/s --dir /out/d --config all.cfg --ready-file /tmp/up & pid=$!
        until [ -e /tmp/up ]; do usleep 50000; done
        echo {PAGES} | ./batches
        kill $pid; wait $pid
        field() {{ grep -m1 "CPU $1" /proc/cpuinfo | sed s/.*0x//; }}
        sed "s/'ID'/'$(field implementer)$(field part)'/" id.cfg |
            sonde record --config - --duration 0.5 -o /out/id.data
        id=$(field implementer)$(field part)
        revision=$(printf %x "$(grep -m1 'CPU revision' /proc/cpuinfo | sed s/.*:.//)")
        perfettos=$(printf %x 0x$(field implementer) 0x$(field part) 0x$(field variant))$revision
        for whole in $perfettos $id-$(field variant)-$revision; do
            sed "s/'ID'/'$whole'/" id.cfg | sonde record --config - --duration 0.01 -o /tmp/id
        done
        if sonde record --config id.cfg --duration 0.5; then exit 1; fi
        """, "aarch64", files=[Path(file).absolute() for file in files], cpus=2).out
    samples = read_samples(*(out / "d").iterdir(), "--no-inline")
    assert [sample["stop"] for sample in samples if "munmap" in sample["event"]
            and "main" in [frame["symbol"] for frame in sample["frames"]]] == ["root"] * PAGES
    assert {sample["cpu"] for sample in samples if sample["event"] == "cpu-clock"} == {1}
    assert {sample["cpu"] for sample in samples if sample["event"] == "polled"} == {0, 1}
    assert sonde_json("info", out / "id.data")["samples"]
