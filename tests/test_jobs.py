"""Unwinding on several threads gives what one thread gives."""

import os
from pathlib import Path

import pytest

from cache_support import entries
from perf_files import perf_record
from recording import callers, record
from support import compile_program, read_samples, sonde

PATH_BITS = 12
EVERY_FAULT = ["-e", "page-faults:u", "-c", "1", "--call-graph", "dwarf,1024", "-m", "8M"]


@pytest.fixture(scope="module")
def many_stacks(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("jobs") / "many_stacks", "many_stacks.c",
                           f"-DPATH_BITS={PATH_BITS}")


def paths_taken(samples):
    """Each fault of many_stacks.c has a stack of its own, which spells its number."""
    spelled = ([name for name in callers(sample) if name in ("left", "right")]
               for sample in samples if sample["stop"] == "root")
    return [sum((name == "left") << bit for bit, name in enumerate(reversed(names[:-1])))
            for names in spelled if len(names) == PATH_BITS + 1]


@pytest.mark.parametrize("compression", [[], ["-z"]])
def test_a_perf_data_reads_the_same_with_any_number_of_jobs(many_stacks, compression):
    """The programs replace each other's mappings while earlier samples wait to be unwound."""
    perf_record("perf.data", *EVERY_FAULT, *compression, "--", "setarch", "-R", "sh", "-c",
                f"ls / | sort; exec {many_stacks}")
    for words in (["script"], ["export", "-f", "pprof"], ["export", "-f", "perf"]):
        outputs = {sonde(*words, "-i", "perf.data", "--jobs", jobs, text=False).stdout
                   for jobs in (1, 2, 9)}
        assert len(outputs) == 1
    taken = paths_taken(read_samples("perf.data", "--jobs", 3))
    assert set(taken) == set(range(1 << PATH_BITS))


@pytest.mark.parametrize("jobs", [1, 4])
def test_each_recorded_sample_has_its_own_stack_and_stays_in_order(many_stacks, jobs):
    taken = paths_taken(record(many_stacks, options=[*EVERY_FAULT, "--jobs", jobs]))
    assert set(taken) == set(range(1 << PATH_BITS))
    assert taken == sorted(taken)


@pytest.mark.parametrize("options, threads", [([], 0), (["--jobs", "1"], 0), (["--jobs", "3"], 2)])
def test_threads_start_only_when_asked_for_or_needed(options, threads):
    names = sonde("record", *options, "--", "sh", "-c", "cat /proc/$PPID/task/*/comm; true").stdout
    assert "sonde" in names.split() and names.split().count("sonde-unwind") == threads


def test_no_jobs_is_refused():
    assert "--jobs" in sonde("record", "--jobs", "0", "--", "true", status=2).stderr


def test_cached_rules_give_the_same_stacks(monkeypatch):
    """The program has enough sites for them to be kept."""
    monkeypatch.setenv("SONDE_CACHE_DIR", str(Path("cache").absolute()))
    Path("sites.c").write_text(
        "#include <sys/mman.h>\nchar *page;\n"
        "__attribute__((noipa)) void touch(void) { *page = 1; madvise(page, 1, MADV_DONTNEED); }\n"
        + "".join(f"__attribute__((noipa)) void f{n}(void) "
                  f"{{ volatile char frame[{n % 50 * 8 + 1}]; touch(); frame[0] = 0; }}\n"
                  for n in range(600))
        + "int main(void) { page = mmap(0, 1, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);\n"
        + "".join(f"f{n}();" for n in range(600)) + "}\n")
    program = compile_program("sites", Path("sites.c").absolute(), "-O1", "-Wl,--build-id")
    perf_record("perf.data", *EVERY_FAULT, "--", program)
    first = read_samples("perf.data")
    assert {callers(sample)[1] for sample in first if callers(sample)[0] == "touch"
            and sample["stop"] == "root"} == {f"f{n}" for n in range(600)}
    [entry] = entries("rules")
    os.utime(entry, (1, 1))
    assert read_samples("perf.data") == first
    assert entry.stat().st_mtime > 1, "it was not used"
    entry.write_bytes(bytes(byte ^ 8 for byte in entry.read_bytes()))
    assert read_samples("perf.data") == first
