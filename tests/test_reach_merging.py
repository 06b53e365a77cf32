"""However dumps overlap, each run counts once. And the table of files comes from any DWARF."""

import itertools
import struct
from pathlib import Path

import made_up
import pytest
from test_reach_format import chunk, dump, module_chunk, number, report, run_chunk

from support import compile_program, run, sonde, sonde_json

CALLS = {1: [16, 32], 2: [48, 16], 3: [32, 48, 64], 4: [16, 80]}


def called_chunk(counts):
    return chunk(4, *map(number, [0, len(counts), *itertools.chain(*counts.items())]))


def truth(runs):
    return {address: sum(address in CALLS[other] for other in runs)
            for run_id in runs for address in CALLS[run_id]}


def write_summed(path, runs):
    """As the first release merged them. With one run, it is that run's own dump."""
    chunks, left = [module_chunk()], truth(runs)
    for run_id in runs:
        first = {address: left.pop(address) for address in CALLS[run_id] if address in left}
        chunks += [run_chunk(run_id), called_chunk(first)]
    Path(path).write_bytes(dump(*chunks))
    return path


def callers(*inputs):
    """By address, from the merged dump. All numbers here take one byte."""
    data, found = sonde("reach", "merge", *inputs, "-o", "-", text=False).stdout[12:-8], {}
    while data:
        kind, size = struct.unpack_from("<II", data)
        if kind == 4:
            found.update(zip(data[10:8 + size:2], data[11:8 + size:2]))
        data = data[8 + size:]
    return found


def merged(runs):
    path = "merged" + "".join(map(str, runs))
    sonde("reach", "merge", *(write_summed(f"run{run_id}", [run_id]) for run_id in runs),
          "-o", path)
    return path


@pytest.mark.parametrize("parts", [[(1, 2), (2, 3)], [(2,), (1, 2, 3)], [(1, 2), (3, 4)],
                                   [(1, 3), (2, 3), (1, 2, 4)]])
def test_merged_dumps_that_share_runs(parts):
    paths = [merged(runs) for runs in parts]
    for order in itertools.permutations(paths):
        assert callers(*order) == truth(set().union(*parts))


@pytest.mark.parametrize("summed, others", [((1, 2), (2, 3)), ((1, 2, 3), (2,)), ((1, 2), (3, 4))])
def test_a_dump_that_has_only_sums_counts_no_run_twice(summed, others):
    paths = [write_summed("summed", summed), merged(others)]
    for order in paths, paths[::-1]:
        assert callers(*order) == truth({*summed, *others})


def test_two_dumps_of_sums_never_count_too_many():
    first = write_summed("first", (1, 2))
    assert callers(first, write_summed("apart", (3, 4))) == truth((1, 2, 3, 4))
    assert callers(first, first) == truth((1, 2))
    found = callers(first, write_summed("overlapping", (2, 3)))
    assert all(1 <= found[address] <= count for address, count in truth((1, 2, 3)).items())


def test_a_copy_of_a_growing_recording_is_the_same_run():
    for path, start, count in ("early", 5, 2), ("whole", 5, 9), ("other", 6, 1):
        made_up.write(path, [f"property\tstart_wall_ns\t{start}", *made_up.mixed({"f": count})])
    found = report("early", "whole", "other")
    assert (found["runs"], found["samples"]) == (2, 10)


@pytest.mark.parametrize("compression", ["zlib", "zstd"])
def test_the_table_of_files_comes_from_compressed_dwarf(compression):
    Path("a.c").write_text("int other(void);\nint main(void) { return other(); }\n")
    Path("b.c").write_text("int other(void) { return 0; }\nint unused(void) { return 1; }\n")
    compile_program("plain", "-g", Path("a.c").absolute(), Path("b.c").absolute())
    if run("objcopy", f"--compress-debug-sections={compression}", "plain", "app",
           status=None).returncode:
        pytest.skip(f"objcopy cannot compress with {compression}")
    sonde("reach", "record", "--exact", "./app")
    files = sonde_json("reach", "report", "sonde.reach", "--binary", "app")["modules"][0]["files"]
    assert {row["file"]: (row["reached_functions"], row["functions"])
            for row in files if row["file"]} == {str(Path("a.c").absolute()): (1, 1),
                                                 str(Path("b.c").absolute()): (1, 2)}
