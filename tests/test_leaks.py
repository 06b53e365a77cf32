"""Files that are made to be sent hold neither arguments nor the kernel's run-time addresses."""

import base64
import gzip
import json
import os
import re
import shutil
import stat
import struct
import zlib
from collections import Counter
from pathlib import Path

import export_readers as readers
import made_up
import perf_files
import pytest
from recording import record
from support import IS_ROOT, SONDE, read_samples, run, sonde, sonde_json
from test_fleet import server
from test_pyroscope import server as pyroscope_fixture

clickhouse_server, pyroscope = server, pyroscope_fixture

SECRET = "--password=hunter2"
TITLED = ["html", "svg", "firefox", "speedscope", "perf"]
FORMATS = [*TITLED, "pprof", "perfetto", "folded"]
TEXT, MODULE, BPF = 0xffffffff9a400000, 0xffffffffc0a57000, 0xffffffffc0312000


def exported(form, *options):
    """With what is compressed in it unpacked."""
    sonde("export", "-f", form, "-o", form, *options)
    return unpacked(Path(form).read_bytes())


def unpacked(data):
    if page := re.search(rb'octet-stream">([^<]*)', data):
        return zlib.decompress(base64.b64decode(page[1]))
    return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data


def title(*inputs):
    return json.loads(exported("speedscope", *inputs))["name"].split(" (")[0]


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


@pytest.fixture
def recorded(scenes):
    """A script with a space in its path, and a secret for itself and for its child."""
    Path("my script").write_text(f"#!/bin/sh\n{scenes} chain 0.3 --token=child; true\n")
    os.chmod("my script", 0o755)
    record("./my script", SECRET)


def test_arguments_are_left_out_unless_asked_for(recorded):
    for form in FORMATS:
        data = exported(form)
        assert b"hunter2" not in data and b"--token" not in data, form
        assert form not in TITLED or b"./my script" in data
    for form in TITLED:
        os.chmod(form, 0o644)
        assert f"./my script {SECRET}".encode() in exported(form, "--with-arguments")
        assert mode(form) == 0o600
    assert b"hunter2" not in exported("svg", "perf")
    run("sh", "-c", 'umask 0; "$0" export -f svg --with-arguments > redirected', SONDE)
    assert mode("redirected") == 0o600


@pytest.mark.parametrize("options", [[], ["--with-arguments"]])
def test_the_page_of_report(recorded, options):
    sonde("report", "--open", *options, env={**os.environ, "BROWSER": "true", "TMPDIR": "."})
    page, = Path().glob("sonde-*.html")
    assert (b"hunter2" in unpacked(page.read_bytes())) == bool(options) and mode(page) == 0o600


def test_info_shows_what_is_private(recorded, scenes):
    child = f"{scenes} chain 0.3 --token=child"
    private, text = sonde_json("info")["private"], sonde("info").stdout
    assert child in [row["cmdline"] for row in private["cmdlines"]]
    assert str(scenes) in private["paths"] and scenes.name in private["comms"]
    assert child in text and SECRET in text and all(path in text for path in private["paths"])


@pytest.mark.parametrize("command, program", [
    (f"./my dir/my app {SECRET}", "./my dir/my app"),
    (f"/opt/my dir/my app {SECRET}", "/opt/my dir/my app"),
    ("env /opt/my dir/my app", "env"),
    (f"./other {SECRET}", "./other")])
def test_a_recording_that_has_only_the_joined_command_line(command, program):
    made_up.write("sonde.data", [made_up.sample(0, ["/opt/my dir/my app|main"])], command)
    assert title() == program


def test_a_perf_data_is_named_after_its_program(scenes):
    shutil.copy(scenes, "app")
    perf_files.perf_record("in", "-e", "cpu-clock:u", "./app", "chain", "0.1", "--", SECRET)
    assert title("in") == "app"
    assert not any(b"hunter2" in exported(form, "in") for form in FORMATS)
    assert SECRET in sonde("info", "in").stdout


def assert_no_address(data, addresses):
    """Any address within 64 KB or so of one of these, as bytes, a varint or text."""
    for high in {address >> 16 for address in addresses}:
        varint = bytes(high << 16 >> shift & 127 | 128 for shift in range(21, 63, 7)) + b"\1"
        for form in (high.to_bytes(6, "little"), varint, f"{high:x}".encode(),
                     str(high << 16)[:14].encode()):
            assert form not in data, hex(high)


def test_made_up_kernel_addresses_are_hidden_and_named():
    Path("kallsyms").write_text(
        f"{TEXT:x} T _text\n{TEXT + 0x100:x} t twin\n{TEXT + 0x200:x} t twin\n"
        f"{TEXT + 0x300:x} T _etext\n{BPF:x} t bpf_prog_1_filter\t[bpf]\n"
        f"{MODULE:x} t snd_write\t[snd_pcm]\n")
    addresses = [TEXT + 0x110, TEXT + 0x210, MODULE + 8, BPF + 8]
    watch = bytearray(perf_files.attr(kind=5))
    struct.pack_into("<Q", watch, 56, TEXT + 0x5000)
    names = struct.pack("<II", 1, 112) + watch + struct.pack("<I", 1) + perf_files.string(
        f"mem:{TEXT + 0x5000:#x}") + perf_files.words(perf_files.EVENT_ID)
    Path("sonde.data").write_bytes(perf_files.file_mode(
        [perf_files.mmap(0, "[kernel.kallsyms]_text", TEXT, 1 << 24, -1, TEXT, perf_files.KERNEL),
         perf_files.mmap(0, "/lib/snd-pcm.ko", MODULE, 0x1000, -1, 0, perf_files.KERNEL),
         *(perf_files.sample(1, perf_files.CONTEXT_KERNEL, address, mode=perf_files.KERNEL)
           for address in addresses),
         perf_files.sample(2, MODULE + 16)], [bytes(watch)], {12: names}))
    assert sonde_json("info")["private"]["kernel_addresses"]
    for options in [], ["--kallsyms", "kallsyms"]:
        for form in FORMATS:
            assert_no_address(exported(form, *options), addresses)
        # Code at a nearly fixed place must not be given by its distance from _text either.
        assert all(int(address, 16) < 0x300 for address in re.findall(
            r"^ *\d+: (0x\w+) M=", readers.pprof("pprof", "-raw"), re.MULTILINE))
    symbols = [line[1] for line in perf_files.perf_script("perf", "ip,sym")]
    assert {"snd_write", "bpf_prog_1_filter"} <= set(symbols)
    assert sum(symbol.startswith("twin") for symbol in symbols) == 2


@pytest.mark.skipif(not IS_ROOT, reason="only root may sample the kernel")
def test_the_running_kernel_is_hidden_and_perf_names_it():
    record("dd", "if=/dev/zero", "of=/dev/null", "bs=512", "count=500000")
    rows = [line.split() for line in Path("/proc/kallsyms").read_text().splitlines()]
    ours = Counter(frame["symbol"] for sample in read_samples("sonde.data", "--no-inline")
                   for frame in sample["frames"][:1] if frame["kernel"] and frame["symbol"])
    addresses = [int(row[0], 16) for row in rows if row[2] in ours or row[2] == "_text"]
    assert ours and sonde_json("info")["private"]["kernel_addresses"]
    for form in FORMATS:
        assert_no_address(exported(form), addresses)
    # A function may have several names. Leaves only: perf names a caller by its return address.
    starts = {row[2]: row[0] for row in rows}
    theirs = [line[1] for line in perf_files.perf_script("perf", "ip,sym", "-G")
              if line[0].startswith("fffffff") and line[1] in starts]
    assert Counter(map(starts.get, theirs)) == Counter(map(starts.get, ours.elements()))


@pytest.mark.skipif(not IS_ROOT, reason="only root may sample the kernel")
def test_a_push_holds_neither(clickhouse_server, pyroscope):
    record("sh", "-c", "dd if=/dev/zero of=/dev/null count=200000", SECRET)
    addresses = [int(frame["address"], 16) for sample in read_samples("sonde.data")
                 for frame in sample["frames"] if frame["kernel"]]
    for url in pyroscope.url, clickhouse_server.url("leaks"):
        sonde("push", "--to", url, "sonde.data")
    tables = [clickhouse_server.query(f"SELECT * FROM leaks.{table}").encode()
              for table in ("functions", "samples")]
    assert addresses and pyroscope.bodies
    for data in *tables, *map(unpacked, pyroscope.bodies):
        assert b"hunter2" not in data and b"/dev/zero" not in data
        assert_no_address(data, addresses)
