"""Kernel code that comes and goes, and the edges of kallsyms."""

import re
import struct
from pathlib import Path

import pytest

import perf_files
from support import IS_ROOT, SONDE, compile_program, read_samples, run, sonde
from test_kernel_symbols import MODULE, TEXT, kernel_samples, leaves


@pytest.fixture
def bpf_filter():
    program = compile_program("bpf_filter", "bpf_filter.c")
    if not IS_ROOT or run(program, "probe", "--exec", "/bin/true", status=None).returncode:
        pytest.skip("BPF programs cannot be loaded")
    if Path("/proc/sys/net/core/bpf_jit_enable").read_text().strip() == "0":
        pytest.skip("BPF programs are interpreted")
    return program


def programs_in(recording):
    """The names of the sampled BPF programs, in the order in which they ran."""
    names = [re.fullmatch("bpf_prog_[0-9a-f]{16}_(.*)", symbol)
             for symbol, module in leaves(recording) if module == "[bpf]"]
    ran = [name[1] for name in names if name and name[1] in ("first", "second")]
    assert len(ran) > 10
    return [name for name, before in zip(ran, [None, *ran]) if name != before]


def test_bpf_programs_that_come_and_go(bpf_filter):
    sonde("record", "-e", "cpu-clock", "--", bpf_filter, "first", "second")
    assert programs_in("sonde.data") == ["first", "second"]


def test_bpf_programs_in_a_perf_data(bpf_filter):
    perf_files.perf_record("perf.data", "-N", "-e", "cpu-clock", bpf_filter, "first", "second")
    assert programs_in("perf.data") == ["first", "second"]


def test_a_bpf_program_that_was_loaded_before(bpf_filter):
    run(bpf_filter, "first", "--exec", SONDE, "record", "-e", "cpu-clock", "--", bpf_filter)
    assert programs_in("sonde.data") == ["first"]


def test_a_ksymbol_holds_for_its_extent_and_its_time():
    def ksymbol(time, name, is_removed=False):
        return perf_files.record(17, struct.pack("<QIHH", MODULE, 0x40, 1, is_removed)
                                 + perf_files.padded(name) + perf_files.trailer(time))

    def sample(time, offset):
        return perf_files.sample(time, 2**64 - 128, MODULE + offset, mode=perf_files.KERNEL)
    Path("perf.data").write_bytes(perf_files.file_mode([
        sample(1, 8), ksymbol(2, "old"), sample(3, 8), sample(4, 0x40), ksymbol(5, "old", True),
        sample(6, 8), ksymbol(7, "new"), sample(8, 8)]))
    assert [symbol for symbol, _ in leaves("perf.data")] == [None, "old", None, None, "new"]


def names_at(offsets, table):
    Path("kallsyms").write_text(table)
    recording = kernel_samples(TEXT, [TEXT + offset for offset in offsets])
    return [sample["frames"][0]["symbol"]
            for sample in read_samples(recording, "--kallsyms", "kallsyms")]


@pytest.mark.parametrize("start", ["_text", "startup"])
@pytest.mark.parametrize("end, last", [("schedule\n", "schedule"), ("sched", None)])
def test_a_truncated_kallsyms_names_nothing_beyond_its_end(start, end, last):
    table = f"{TEXT:x} T {start}\n{TEXT + 0x100:x} T fork\n{TEXT + 0x200:x} T {end}"
    assert names_at([0x1ff, 0x200, 0x280, 0x100000], table) == ["fork", last, None, None]


def test_the_kernels_aliases_and_padding():
    rows = [(0, "T _text"), (0xf0, "T __pfx_read"), (0x100, "T read"), (0x1e0, "t __cfi_write"),
            (0x200, "T __sched_text_start"), (0x200, "t write"), (0x300, "t __do_sys_getpid"),
            (0x300, "T __ia32_sys_getpid"), (0x300, "T __x64_sys_getpid"), (0x400, "T _etext")]
    table = "".join(f"{TEXT + offset:x} {text}\n" for offset, text in rows)
    assert names_at([0xff, 0x108, 0x1e1, 0x208, 0x308], table) == [
        "read", "read", "write", "write", "__x64_sys_getpid"]
