"""Sonde inside a time namespace, whose clocks are not those of the kernel's records."""

import sys

import pytest

from support import SONDE, read_samples, run, sonde_json

# The clock is CPUCLOCK_PROF, which counts ticks: the signal engine's timers fire only on those.
BUSY = [sys.executable, "-c", "import time\nwhile time.clock_gettime(-4) < 0.3: sum(range(9999))"]


@pytest.mark.parametrize("seconds", [1000, -5])
@pytest.mark.parametrize("options, command", [(["--off-cpu"], ["sleep", "0.2"]),
                                              (["--engine", "signal"], BUSY)])
def test_samples_lie_between_the_start_and_the_end(options, command, seconds):
    unshare = ["unshare", "-rTf", f"--monotonic={seconds}"]
    if run(*unshare, "true", status=None).returncode:
        pytest.skip("time namespaces are not allowed here")
    run(*unshare, SONDE, "record", *options, "--", *command)
    facts = sonde_json("info")["properties"]
    start_ns, end_ns = int(facts["start_ns"]), int(facts["end_ns"])
    samples = read_samples("sonde.data")
    assert samples and all(start_ns <= sample["time_ns"] <= end_ns for sample in samples)
    assert 1e8 < sum(sample["period"] for sample in samples) < 2 * (end_ns - start_ns) < 1e11


@pytest.mark.parametrize("seconds", [1000, -5])
def test_a_target_in_another_namespace_has_the_times_of_this_one(seconds):
    unshare = ["unshare", "-Tf", f"--monotonic={seconds}"]
    if run(*unshare, "true", status=None).returncode:
        pytest.skip("a time namespace without a user namespace takes root")
    now = "import time; print(time.monotonic_ns())"
    script = f"{now}\n{BUSY[2]}\n{now}"
    done = run(SONDE, "record", "--engine", "signal", "--", *unshare, *BUSY[:2], script)
    begun_ns, ended_ns = (int(word) - seconds * 10**9 for word in done.stdout.split())
    times = {sample["time_ns"] for sample in read_samples("sonde.data")}
    assert len({time_ns for time_ns in times if begun_ns < time_ns < ended_ns}) > 20
