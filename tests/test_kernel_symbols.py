"""Names in the kernel: from the running one, from --kallsyms and from --vmlinux."""

import bisect
from pathlib import Path

import pytest

from cache_support import SUFFIX, entries, write_entry, xxh3
from support import IS_ROOT, compile_program, read_samples, sonde
from symbol_support import CHAIN, addresses_in, probe, read_chains

TEXT = 0xffffffff81000000
MODULE = 0xffffffffc0000000
MOVED = 0x1a00000


def kernel_samples(text, addresses, build_id=""):
    mappings = (probe.mapping(text, 1 << 24, text, "[kernel.kallsyms]_text", build_id, 1)
                + probe.mapping(MODULE, 0x1000, 0, "/lib/modules/6.1/snd-pcm.ko.xz", "", 1))
    return probe.write_samples(Path("kernel.data"), mappings, addresses, 1)


def leaves(recording, *options):
    return [(sample["frames"][0]["symbol"], sample["frames"][0]["module"])
            for sample in read_samples(recording, *options)]


@pytest.mark.parametrize("moved", [0, MOVED])
def test_kallsyms_file(moved):
    Path("kallsyms").write_text(
        f"{MODULE:x} t snd_write\t[snd_pcm]\r\n{TEXT:x} T _text\r\n{TEXT + 0x100:x} t alias\r\n"
        f"{TEXT + 0x100:x} T schedule\r\n{TEXT + 0x200:x} T _etext\r\n{TEXT + 0x300:x} D jiffies")
    recording = kernel_samples(TEXT + moved, [TEXT + moved + offset for offset in (0x1ff, 0x200,
                                                                                   0x300)]
                               + [MODULE + 8])
    core = "[kernel.kallsyms]"
    assert leaves(recording) == [(None, core)] * 3 + [(None, "[snd_pcm]")]
    # Modules are elsewhere after a reboot, by no known distance.
    assert leaves(recording, "--kallsyms", "kallsyms") == [
        ("schedule", core), (None, core), (None, core),
        (None if moved else "snd_write", "[snd_pcm]")]


def test_useless_kallsyms_files_are_reported():
    recording = kernel_samples(TEXT, [TEXT])
    Path("hidden").write_text("0000000000000000 T _text\n")
    assert "no kernel addresses" in sonde("report", "-i", recording, "--kallsyms", "hidden").stderr


@pytest.mark.parametrize("option", ["--symfs", "--kallsyms", "--vmlinux"])
def test_a_named_file_that_is_absent_is_a_failure(option):
    done = sonde("report", "-i", kernel_samples(TEXT, [TEXT]), option, "absent", status=1)
    assert f"{option}: cannot open absent" in done.stderr and not done.stdout


def test_vmlinux_of_a_kernel_that_moved():
    def build(name, step):
        return compile_program(Path(name).resolve(), "-g", "inlined.c", f"-DSTEP={step}", "-pie",
                               "-nostartfiles", "-Wl,-e,main,--defsym=_text=main",
                               f"-Wl,-Ttext-segment={TEXT:#x}")
    vmlinux = build("vmlinux", 3)
    recording = kernel_samples(addresses_in(vmlinux, "main")[0] + MOVED,
                               [address + MOVED for address in addresses_in(vmlinux, "hidden")],
                               probe.build_id(vmlinux))
    assert CHAIN in read_chains(recording, "--vmlinux", vmlinux)
    assert CHAIN in read_chains(recording, "--symfs", ".")
    other = build("other", 5)
    assert read_chains(recording, "--vmlinux", other) == [[None]]
    assert "mismatch" in sonde("report", "-i", recording, "--vmlinux", other).stderr


def assert_named_as(samples, kallsyms):
    """Each kernel frame has a name of the nearest address in the table."""
    rows = sorted((int(row[0], 16), row[2]) for row in map(str.split, kallsyms.splitlines()))
    frames = {(int(frame["address"], 16), frame["symbol"]) for sample in samples
              for frame in sample["frames"] if frame["kernel"] and frame["symbol"]}
    assert len(frames) > 10
    for address, symbol in frames:
        start = rows[bisect.bisect(rows, (address + 1, "")) - 1][0]
        assert rows[bisect.bisect_left(rows, (start, symbol))] == (start, symbol)


def test_running_kernel():
    kallsyms = Path("/proc/kallsyms").read_text()
    if not IS_ROOT or "0000000000000000 T _text" in kallsyms:
        pytest.skip("the kernel's addresses are hidden")
    sonde("record", "-F", "5000", "--", "ls", "-lR", "/usr/include")
    assert_named_as(read_samples("sonde.data", "--no-inline"), kallsyms)


def test_the_running_kernels_table_is_kept_and_used_again(monkeypatch):
    kallsyms = Path("/proc/kallsyms").read_text()
    if not IS_ROOT or "0000000000000000 T _text" in kallsyms:
        pytest.skip("the kernel's addresses are hidden")
    monkeypatch.setenv("HOME", str(Path.cwd()))
    monkeypatch.setenv("SONDE_CACHE_DIR", str(Path("cache").absolute()))
    command = ["record", "-F", "5000", "--", "ls", "-lR", "/usr/include"]
    sonde(*command)
    assert_named_as(read_samples("sonde.data", "--no-inline"), kallsyms)
    [copy] = entries("kallsyms")
    assert copy.stat().st_mode & 0o777 == 0o600
    # As from another boot, and with names that only the copy has.
    rows = [line.split()[:3] for line in kallsyms.splitlines() if not line.endswith("]")]
    write_entry(copy, "".join(
        f"{int(address, 16) + MOVED:016x} {kind} {name}{'' if name[0] == '_' else '.kept'}\n"
        for address, kind, name in rows).encode())
    sonde(*command)
    frames = {frame["symbol"] for sample in read_samples("sonde.data", "--no-inline")
              for frame in sample["frames"] if frame["kernel"]}
    assert "vfs_statx.kept" in frames or "iterate_dir.kept" in frames


@pytest.mark.parametrize("keeper, kept_share", [("perf", 1), ("sonde", 1), ("sonde", 0.5),
                                                ("sonde", 0)])
def test_a_kept_table_names_as_the_whole_table_does(monkeypatch, keeper, kept_share):
    """It is searched in place. One that was cut short gives fewer names, and no others."""
    lines = [f"{TEXT:x} T _stext", f"{TEXT:x} T _text"]
    for number in range(1, 300):
        lines += [f"{TEXT + 16 * number:x} {kind} {kind}{'_' * (200 + number % 40)}{number}"
                  for kind in ["t", "tT", "Ttw", "d"][number % 4]]
    text = "\n".join([*lines, f"{TEXT + 16 * 300:x} T _etext", f"{MODULE:x} t write\t[snd]", ""])
    Path("kallsyms").write_text(text)
    recording = kernel_samples(TEXT + MOVED, range(TEXT + MOVED, TEXT + MOVED + 5000, 5), "ab" * 20)
    whole = leaves(recording, "--kallsyms", "kallsyms")
    monkeypatch.setenv("SONDE_CACHE_DIR", str(Path.cwd()))
    monkeypatch.setenv("PERF_BUILDID_DIR", str(Path.cwd()))
    kept_text = text[:int(len(text) * kept_share)]
    if keeper == "sonde":
        write_entry(Path(f"kallsyms-{'ab' * 20}-{xxh3(b''):016x}{SUFFIX}"), kept_text.encode())
    else:
        copy = Path(".build-id/ab", "ab" * 19, "kallsyms")
        copy.parent.mkdir(parents=True)
        copy.write_text(kept_text)
    kept = leaves(recording)
    assert all(ours in (theirs, (None, theirs[1])) for ours, theirs in zip(kept, whole))
    named = [sum(symbol is not None for symbol, _ in names) for names in (kept, whole)]
    assert named[0] == pytest.approx(named[1] * kept_share, abs=0 if kept_share in (0, 1) else 50)
