"""Sonde on a whole machine as Debian sets it up: as its service, and beside other recorders."""

import json
import re
import struct

import pytest

import guest
import perf_files as perf
from configs import config
from support import ROOT, compile_program, need, read_samples, sonde_json

UNIT = (ROOT / "packaging" / "sonde.service.in").read_text()
MMAP2, MMAP_BUILD_ID = 10, 1 << 14

SCRIPT = r"""
set -e
service() {{
    caps=-all,$1; shift
    exec ./setpriv --reuid=1000 --regid=1000 --clear-groups --nnp --inh-caps=$caps \
        --ambient-caps=$caps --bounding-set=$caps "$@"
}}
mkdir -m 777 /tmp/service
mkfifo /tmp/ready
service {capabilities} sonde daemon --socket /tmp/service/socket --dir /tmp/service/files \
    --config machine.cfg --ready-fd 1 >/tmp/ready & daemon=$!
read -r line </tmp/ready
./mapping_flags >/out/flags
kill $daemon; wait $daemon
cat /tmp/service/files/* >/out/recording
(service +perfmon sonde stat -a true) 2>/out/advice || true
sonde stat -a --per-thread -e faults --json -o /out/threads ./toucher 1000 >/dev/null
"""


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    guest.need("x86_64")
    need("setpriv")
    directory = tmp_path_factory.mktemp("neighbours")
    names = re.search("^AmbientCapabilities=(.*)", UNIT, re.M)[1].lower().split()
    faults = "timebase { counter: SW_PAGE_FAULTS period: 1 }"
    config(faults, path=directory / "machine.cfg")
    files = ["/usr/bin/setpriv", directory / "machine.cfg",
             compile_program(directory / "mapping_flags", "mapping_flags.c"),
             compile_program(directory / "toucher", "stat_toucher.c")]
    return guest.run(SCRIPT.format(capabilities=",".join(names).replace("cap_", "+")),
                     files=files, out=directory / "out").out


def test_the_units_capabilities_are_enough_at_debians_level(out):
    assert "mapping_flags" in {sample["comm"] for sample in read_samples(out / "recording")}


def test_one_who_has_perfmon_is_told_that_level_2_will_do(out):
    assert "perf_event_paranoid=2'" in (out / "advice").read_text()


def test_another_recorders_mappings_are_unharmed(out):
    beside_sonde, beside_own_event = (out / "flags").read_text().split()
    assert beside_sonde == "inode"
    if beside_own_event == "inode":
        pytest.skip("the guest's kernel no longer has the fault")


def test_each_thread_of_the_machine_has_its_count(out):
    rows = json.loads((out / "threads").read_text())["counters"]
    assert [row["value"] >= 1000 for row in rows if row["comm"] == "toucher"] == [True]
    assert all(row["value"] for row in rows)


def test_a_flag_that_another_recorder_left_is_no_build_id():
    program = compile_program("app", "two_leaves.c", "-no-pie")
    sata_disk = struct.pack("<IIQQ", 8, 1, program.stat().st_ino, 0)
    mapping = perf.record(MMAP2, struct.pack("<ii", 10, 10) + perf.words(0x401000, 0x1000, 0x1000)
                          + sata_disk + struct.pack("<II", 5, 2) + perf.padded(str(program))
                          + perf.trailer(1), perf.USER | MMAP_BUILD_ID)
    with open("perf.data", "wb") as file:
        file.write(perf.file_mode([mapping, perf.sample(2, 0x401001)]))
    assert "mismatch" not in json.dumps(sonde_json("info", "perf.data"))
    assert read_samples("perf.data")[0]["frames"][0]["symbol"] == "_init"
