"""OpenMP threads and MPI ranks of which one has three times the other's work."""

import os

import pytest

from support import (IS_ROOT, PROGRAMS, SONDE, compile_program, need, run, sonde, sonde_json)

BARRIER, LOCK = "[waiting at an OpenMP barrier]", "[waiting for an OpenMP lock]"
SPINNING = {**os.environ, "OMP_WAIT_POLICY": "active"}
FIRST_REGION = (PROGRAMS / "imbalance.c").read_text().splitlines().index(
    "#pragma omp parallel num_threads(2)") + 1


def rows(*options):
    return {row["symbol"]: row for row in sonde_json("report", *options)["rows"]}


def assert_is_one_to_three(across):
    work = rows("--across", across, "--children")["work"]
    assert work["members"] == 2 and 2.2 < work["most"] / work["least"] < 4
    assert work["mean"] == (work["least"] + work["most"]) // 2
    return work


def share_left_in(library):
    found = sonde_json("report", "--sort", "module", "-S", "main")["rows"]
    return (sum(row["self"] for row in found if f"/{library}.so" in (row["module"] or ""))
            / sum(row["self"] for row in found))


@pytest.mark.parametrize("compiler, library", [("gcc", "libgomp"), ("clang", "libomp")])
def test_openmp(compiler, library):
    """A thread that yields to others as it spins may get few samples."""
    program = compile_program("a", "-g", "-fopenmp", "imbalance.c", compiler=compiler)
    assert library not in sonde("record", "-F", 3000, program, env=SPINNING).stderr
    found = rows()
    assert found[BARRIER]["self"] and LOCK not in found and share_left_in(library) < 0.03
    assert f"imbalance.c:{FIRST_REGION}" in [row.get("qualifier") for row in found.values()]
    assert BARRIER not in rows("--native")
    assert_is_one_to_three("thread")
    if compiler == "gcc" and len(os.sched_getaffinity(0)) > 1:
        assert "--across thread" in sonde("report").stdout
        sonde("record", program, "contend", env=SPINNING)
        assert rows()[LOCK]["self"] > 10


def test_mpi():
    need("mpicc", "mpirun", "ip")
    if not IS_ROOT or run("unshare", "-n", "true", status=None).returncode:
        pytest.skip("mpirun listens on every interface, so it needs a network namespace")
    program = compile_program("a", "-DWITH_MPI", "imbalance.c", compiler="mpicc")
    run("unshare", "-n", "sh", "-c", 'ip link set lo up && exec "$@"', "-", SONDE, "record",
        "-F", 3000, "mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "pml", "ob1",
        "--mca", "btl", "self,vader", "-n", 2, program)
    work = assert_is_one_to_three("rank")
    assert (work["least_in"], work["most_in"]) == (0, 1)
    found = rows("--across", "rank")
    assert {"[waiting at an MPI barrier]", "[waiting in MPI_Allreduce]"} < found.keys()
    assert {"a (rank 0)", "a (rank 1)"} < {row["process"] for row in sonde_json("ps")["rows"]}
