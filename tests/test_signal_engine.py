"""sonde record where perf events are forbidden."""

import errno
import os
from pathlib import Path

import pytest

import guest
from attaching import finish, running, wait_for_frames
from reach_support import build_family, copy_files, modules, order, reached
from support import (BUILD, ROOT, SONDE, compile_program, need, read_samples, run, sonde,
                     sonde_json, user_symbols)

BRIEF = {**os.environ, "WORK_MS": "80"}


@pytest.fixture(scope="module")
def forbidden(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("filter") / "without_perf_events",
                           ROOT / "bench/without_perf_events.c")


@pytest.fixture(scope="module")
def family(tmp_path_factory):
    return build_family(tmp_path_factory.mktemp("family")).parent


@pytest.fixture(scope="module")
def habits(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("habits") / "habits", "signal_habits.c")


def record(*words, **options):
    done = sonde("record", "--engine", "signal", *words, **options)
    return done, read_samples("sonde.data")


def within(samples, name):
    """The samples that have the function in their stack, of which there must be some."""
    found = [sample for sample in samples if name in user_symbols(sample)]
    assert found, f"no sample in {name}"
    return found


def stops(samples):
    return {sample["stop"] for sample in samples}


@pytest.mark.parametrize("code", [errno.EPERM, errno.EACCES, errno.ENOSYS])
def test_takes_over_with_one_line(forbidden, habits, code):
    done = run(forbidden, SONDE, "record", "--", habits, "closes_descriptors",
               env={**os.environ, "DENIED_WITH_ERRNO": str(code)})
    assert sum("--engine signal" in line for line in done.stderr.splitlines()) == 1
    samples = within(read_samples("sonde.data"), "work")
    assert stops(samples) == {"root"} and within(samples, "main") == samples


def test_engine_perf_does_not_fall_back(forbidden):
    run(forbidden, SONDE, "record", "--engine", "perf", "--", "touch", "ran", status=1)
    assert not Path("ran").exists()


@pytest.mark.parametrize("words, cause", [(["-p", os.getpid()], "attach"), (["--off-cpu"], "off"),
                                          (["-e", "page-faults"], "cpu-clock")])
def test_what_it_cannot_do_is_refused(forbidden, words, cause):
    command = *words, "--", "touch", "ran"
    assert cause in sonde("record", "--engine", "signal", *command, status=2).stderr
    assert "seccomp" in run(forbidden, SONDE, "record", *command, status=1).stderr
    assert not Path("ran").exists()


def test_scope_and_leaf_only_stacks(habits):
    _, samples = record("--pid", os.getpid(), habits, "closes_descriptors")
    assert stops(samples) == {"out_of_scope"}
    _, samples = record("-e", "cpu-clock", "--call-graph", "none", habits, "closes_descriptors")
    assert {len(sample["frames"]) for sample in within(samples, "work")} == {1}


def test_real_program_reaches_the_root(forbidden):
    need("sqlite3")
    query = ("with recursive n(i) as (select 1 union all select i + 1 from n limit 300000) "
             "select count(distinct printf('%x', i * 7919 % 100003)) from n")
    assert run(forbidden, SONDE, "record", "sqlite3", ":memory:", query).stdout == "100003\n"
    info = sonde_json("info")
    assert info["stops"]["root"] >= 0.95 * info["samples"] > 0 and info["lost"] == 0


def test_follows_threads_forks_execs_and_libraries(family):
    copy_files(family)
    done, samples = record("./family", "plugin_one", "plugin_two", status=7, env=BRIEF)
    assert done.stdout == "done\n"
    names = "in_main", "in_thread", "in_child", "after_exec", "plugin_one", "plugin_two"
    found = {name: within(samples, name) for name in names}
    for part in found.values():
        assert stops(part) == {"root"}
        # A host that stalls adds to a thread's CPU time, but never more than to the wall time.
        wall_ns = part[-1]["time_ns"] - part[0]["time_ns"] + part[0]["period"]
        assert 40e6 < sum(sample["period"] for sample in part) < wall_ns + 20e6
    assert len({part[0]["pid"] for part in found.values()}) == 3
    assert len({part[0]["tid"] for part in found.values()}) == 4
    assert found["plugin_one"][-1]["time_ns"] < found["plugin_two"][0]["time_ns"]
    assert not any("sampler" in str(frame["module"]) for frame in found["in_thread"][0]["frames"])


def test_no_inherit(family):
    _, samples = record("--no-inherit", family / "family", status=7, env=BRIEF)
    assert {sample["pid"] for sample in samples} == {within(samples, "in_main")[0]["pid"]}


def test_follows_exec_with_an_empty_environment(habits):
    within(record("env", "-i", habits, "closes_descriptors")[1], "work")


def test_threads_that_block_every_signal(habits):
    samples = within(record(habits, "blocks_signals")[1], "work")
    assert {sample["comm"] for sample in samples} == {"habits", "worker"}


@pytest.mark.parametrize("habit, caller", [("takes_the_signal", "main"), ("sleeps", "main"),
                                           ("switches_stacks", "run_coroutine")])
def test_program_is_sampled_and_undisturbed(habits, habit, caller):
    samples = within(record(habits, habit)[1], "work")
    assert within(samples, caller) == samples


def build_caller(*options):
    source = Path("caller.c").absolute()
    source.write_text("int call_back(void (*run)(void)) { run(); return 1; }\n")
    compile_program("caller.so", "-shared", "-fPIC", *options, source)


def test_library_that_only_calls_back(habits):
    build_caller()
    samples = within(record(habits, "is_called_back")[1], "work")
    assert within(samples, "call_back") and stops(samples) == {"root"}


def test_mappings_that_a_process_cannot_read_are_read_for_it(habits):
    build_caller("-nostartfiles")  # So that the sampler does not learn of it as it is loaded.
    with running(SONDE, "record", "--engine", "signal", habits,
                 "exhausts_descriptors") as recording:
        wait_for_frames("call_back")
        finish(recording)
    assert stops(within(read_samples("sonde.data"), "call_back")) == {"root"}


@pytest.mark.parametrize("engine", ["signal", "perf"])
@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_plugin_that_is_overwritten_has_the_names_of_each_build(tmp_path, engine, build_id):
    for name in "old", "new":
        compile_program(f"{name}.so", "-shared", "-fPIC", f"-Wl,--build-id={build_id}",
                        f"-DPLUGIN=work_{name}", "reloader.c")
    reloader = compile_program(tmp_path / "reloader", "reloader.c")
    with running(SONDE, "record", "--engine", engine, reloader) as recording:
        # The old build must be read before it is gone.
        wait_for_frames("work_old")
        finish(recording)
    samples = read_samples("sonde.data")
    for name in "old", "new":
        working = within(samples, f"work_{name}")
        assert within(working, f"via_{name}") == working


def test_samples_that_find_no_room_are_counted(habits):
    _, samples = record("-m", "1", "-F", "50", habits, "stalls_the_recorder")
    lost = sonde_json("info")["lost"]
    assert samples and lost and 20 <= len(samples) + lost <= 22


def test_static_programs_are_named_or_accounted_for(forbidden, tmp_path):
    static = compile_program(tmp_path / "static", "-static", "signal_habits.c")
    for command in [forbidden, SONDE, "record"], [SONDE, "record", "--engine", "signal"]:
        lines = run(*command, static, "sleeps", status=1).stderr.splitlines()
        assert len(lines) == 1 and "statically linked" in lines[0]
    assert "has no samples" in record("sh", "-c", f"{static} blocks_signals; true")[0].stderr


def test_status_of_the_command():
    assert "absent" in sonde("record", "--engine", "signal", "./absent", status=127).stderr
    record("sh", "-c", "kill -9 $$", status=137)


def test_recordings_are_input_for_reach(family):
    record(family / "family", status=7, env=BRIEF)
    module = modules("sonde.data")["family"]
    assert {"_start", "main", "run_thread", "in_thread", "after_exec"} <= reached(module)
    assert "never_called" not in reached(module)

    sonde("reach", "record", "--exact", "-o", "exact", "--", "env", "WORK_MS=0", "bash", "-c",
          f"exec -a again {family}/family")
    sonde("reach", "merge", "sonde.data", "exact", "sonde.data")
    merged = modules("merged.reach")["family"]
    assert (merged["sampled_runs"], merged["exact_runs"]) == (1, 1)
    names = order("merged.reach")
    assert names.index("main") < names.index("after_exec") < names.index("in_thread")


def test_takes_over_at_paranoid_level_3(habits):
    done = guest.run("su user -c 'sonde record -o /out/a.data -- ./habits closes_descriptors'",
                     files={"habits": habits,
                            "/bin/libsonde-sampler.so": BUILD / "libsonde-sampler.so"})
    assert "using --engine signal" in done.stderr and "paranoid" in done.stderr
    assert "root" in stops(within(read_samples(done.out / "a.data"), "work"))
