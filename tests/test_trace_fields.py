"""The fields of tracepoints, from Sonde's recordings and from other tools' files."""

import re
import shutil

import pytest

from support import CORPUS, SONDE, need, read_samples, sonde, sonde_json, with_tracefs

EVENTS = "sched:sched_process_exec,raw_syscalls:sys_enter,raw_syscalls:sys_exit"
ODD_NAME = "./a \x1b[2J b"


def fields(sample):
    return {field["name"]: field["value"] for field in sample["fields"]}


@pytest.mark.parametrize("recorder", ["sonde", "perf", "perf's pipe"])
def test_numbers_text_and_arrays(recorder):
    shutil.copy("/bin/true", ODD_NAME)
    command = "-e", EVENTS, "sh", "-c", f"'{ODD_NAME}'; '{ODD_NAME}'; cd /nowhere; exit 0"
    if recorder == "sonde":
        with_tracefs(SONDE, "record", "--call-graph", "fp", "-o", "in", *command)
    else:
        need("perf")
        output = "in" if recorder == "perf" else "- >in"
        with_tracefs("sh", "-c", f'exec perf record -N -o {output} "$@"', "-", *command)
    execs = read_samples("in", "-e", "sched:sched_process_exec")
    assert [fields(sample) for sample in execs[-2:]] == [
        {"filename": ODD_NAME, "pid": sample["pid"], "old_pid": sample["pid"]}
        for sample in execs[-2:]]
    assert -2 in [fields(sample)["ret"] for sample in read_samples("in", "-e", "*sys_exit")]
    last_call = fields(read_samples("in", "-e", "*sys_enter")[-1])
    assert re.fullmatch(r"\[0x0(,0x[0-9a-f]+){5}\]", last_call["args"])
    text = sonde("script", "-i", "in").stdout
    assert re.search(r"sched_process_exec: filename=\./a .* b pid=\d+", text) and "\x1b" not in text
    top = sonde_json("report", "-i", "in", "-e", "sched*", "--sort", "filename,field:pid")["rows"]
    assert [row["fields"]["filename"] for row in top].count(ODD_NAME) == 2
    top = sonde_json("report", "-i", "in", "-e", "sched*", "--sort", "filename")["rows"][0]
    assert (top["fields"], top["self"]) == ({"filename": ODD_NAME}, 2)
    assert "no sample has a field 'size'" in sonde("report", "in", "-s", "size", status=2).stderr


def test_a_file_of_simpleperfs():
    path = CORPUS / "simpleperf" / "perf_with_tracepoint_event.data"
    if not path.exists():
        pytest.skip("the corpus is not there")
    switches = read_samples(path, "-e", "sched:sched_switch")
    assert switches and all(fields(sample)["prev_pid"] == sample["tid"] for sample in switches)
    assert "sleep" in {fields(sample)["prev_comm"] for sample in switches}
