"""Finding the file that names an address, and proving that it is the right one."""

import json
import lzma
import os
import re
import shutil
import zipfile
from pathlib import Path

import pytest

from perf_files import perf_record
from recording import assert_stacks, ordinary_user, with_leaf
from support import SONDE, compile_program, need, read_samples, run, sonde
from symbol_support import CHAIN, addresses_in, chains, probe, probe_function, read_chains


@pytest.fixture(autouse=True)
def without_caches(tmp_path, monkeypatch):
    monkeypatch.setenv("PERF_BUILDID_DIR", str(tmp_path / "no-cache"))


def build(name="app", *flags):
    return compile_program(Path(name).resolve(), "-g", "inlined.c", *flags)


def place(source, target):
    Path(target).parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(source, target))


def by_id(binary):
    digits = probe.build_id(Path(binary))
    return f".build-id/{digits[:2]}/{digits[2:]}"


def split_off_debug_file(program):
    run("objcopy", "--only-keep-debug", program, "symbols.debug")
    run("strip", program)


@pytest.mark.parametrize("linking", ["-Wl,--build-id", "-Wl,--build-id=none"])
def test_better_symbols_improve_a_recording(linking):
    program = build("app", linking)
    place(program, f"right{program}")
    place(build("other", linking, "-DSTEP=5"), f"wrong{program}")
    run("strip", program)
    sonde("record", "--", program)
    assert [None] in read_chains("sonde.data")
    program.unlink()
    assert CHAIN in read_chains("sonde.data", "--symfs", "right")
    refused = sonde("script", "--symfs", "wrong")
    assert "hidden" not in refused.stdout
    assert f"{program} at hand is not the build that was sampled" in refused.stderr


def test_rebuilt_program_keeps_its_recorded_names_only():
    program = build()
    sonde("record", "--", program)
    assert sonde("script").stderr == ""
    build("app", "-DSTEP=5")
    found = read_chains("sonde.data")
    assert ["hidden"] in found and CHAIN not in found
    assert "mismatch" in sonde("report").stderr
    assert "mismatch" not in sonde("info").stderr


@pytest.mark.parametrize("where", [
    "opt/app", "app", "{id}.debug", "usr/lib/debug/{id}.debug", ".debug/{id}/elf", "listed/name"])
def test_symfs_layouts(where):
    program = build("built", "-Wl,--build-id=md5")
    recording = probe_function(program, mapped_as="/opt/app")
    place(program, "symfs/" + where.format(id=by_id(program)))
    if where.startswith("listed"):
        Path("symfs/build_id_list").write_text(f"0x{probe.build_id(program)}00000000={where}\n")
    assert read_chains(recording) == [[None]]
    assert CHAIN in read_chains(recording, "--symfs", "symfs")


def test_perf_build_id_cache(tmp_path, monkeypatch):
    need("perf")
    program = build()
    recording = probe_function(program)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("PERF_BUILDID_DIR")
    run("perf", "buildid-cache", "--add", program)
    build("other", "-DSTEP=5").rename(program)
    assert CHAIN in read_chains(recording)


@pytest.mark.parametrize("linking", ["-Wl,--build-id", "-Wl,--build-id=none"])
@pytest.mark.parametrize("where", [".", ".debug", "symfs/usr/lib/debug{here}"])
def test_debuglink(where, linking, tmp_path):
    program = build("app", linking)
    addresses = addresses_in(program, "hidden")
    split_off_debug_file(program)
    run("objcopy", "--add-gnu-debuglink=symbols.debug", program)
    recording = probe.write_probe(Path("probe.data"), program, addresses)
    place(program, f"symfs{program}")
    Path("symbols.debug").rename("moved")
    debug_file = place("moved", where.format(here=tmp_path) + "/symbols.debug")
    assert CHAIN in read_chains(recording, "--symfs", "symfs")
    run("objcopy", "--only-keep-debug", build("other", linking, "-O1"), debug_file)
    assert read_chains(recording, "--symfs", "symfs") == [[None]]


def test_debug_file_names_a_recording_without_its_binary():
    program = build()
    split_off_debug_file(program)
    place("symbols.debug", f"symfs/usr/lib/debug/{by_id(program)}.debug")
    sonde("record", "--", program)
    program.unlink()
    # The innermost is one instruction, on which some CPUs never stop.
    assert CHAIN[1:] in [chain[-2:] for chain in read_chains("sonde.data", "--symfs", "symfs")]


def test_file_without_proof_is_not_used():
    recording = probe_function(build("app", "-Wl,--build-id=none"))
    assert read_chains(recording) == [[None]]
    assert CHAIN in read_chains(recording, "--symfs", "/")


def test_recording_of_file_offsets_gets_elf_addresses():
    """The recorder finds no file, since the program is gone by the time that it may look."""
    program = build("app", "-no-pie")
    place(program, f"symfs{program}")
    hidden = addresses_in(program, "hidden")
    sonde("record", "--call-graph", "none", "--", "sh", "-c",
          "kill -STOP $PPID; ./app; rm app; kill -CONT $PPID")
    assert "hidden" not in sonde("script").stdout
    samples = read_samples("sonde.data", "--symfs", "symfs")
    assert CHAIN in chains(samples)
    assert all(int(frame["address"], 16) in hidden for sample in samples
               for frame in sample["frames"] if frame["symbol"] == "hidden")


def test_mini_debug_info_names_and_unwinds():
    program = build("app", "-fno-asynchronous-unwind-tables")
    split_off_debug_file(program)
    run("objcopy", "--strip-debug", "--keep-section=.debug_frame", "symbols.debug")
    Path("mini.xz").write_bytes(lzma.compress(Path("symbols.debug").read_bytes()))
    Path("symbols.debug").unlink()
    run("objcopy", "--add-section", ".gnu_debugdata=mini.xz", program)
    sonde("record", "--", program)
    assert_stacks(with_leaf(read_samples("sonde.data"), "hidden"), ["hidden", "main"])


@pytest.mark.parametrize("toolchain, flags", [
    ("", "-fuse-ld=bfd"), ("", "-fcf-protection -Wl,-z,ibtplt"), ("", "-fuse-ld=lld"),
    ("", "-fuse-ld=mold"), ("", "-fuse-ld=gold"), ("i686-linux-gnu-", "-pie"),
    ("i686-linux-gnu-", "-no-pie -fno-pic"), ("aarch64-linux-gnu-", "-pie"),
    ("aarch64-linux-gnu-", "-no-pie -Wl,-z,force-bti"), ("arm-linux-gnueabihf-", "-marm")])
def test_plt_stubs(toolchain, flags):
    if "-fuse-ld" in flags:
        need("ld." + flags.partition("=")[2])
    program = compile_program(Path("app").resolve(), "inlined.c", *flags.split(),
                              compiler=f"{toolchain}gcc")
    # main's first call is to strtod, whatever the disassembler calls it.
    code = run(f"{toolchain}objdump", "--disassemble=main", program).stdout
    calls = re.findall(r"\t(?:call|blx?)\s+(\w+) <(?!__x86)", code)
    targets = [int(call, 16) for call in calls if int(call, 16) not in addresses_in(program, "hid")]
    recording = probe.write_probe(Path("probe.data"), program, [targets[0], targets[0] + 4])
    assert read_chains(recording) == [["strtod@plt"]]


def test_vdso_has_names():
    Path("clock.c").write_text("#include <time.h>\nint main(void) { struct timespec now;"
                               "for (int i = 0; i < 5000000; i++) clock_gettime(1, &now); }")
    sonde("record", "--", compile_program(Path("clock").resolve(), Path("clock.c").resolve()))
    leaves = [sample["frames"][0] for sample in read_samples("sonde.data", "--no-inline")]
    names = [leaf["symbol"] or "" for leaf in leaves if leaf["module"] == "[vdso]"]
    if len(names) < 20:
        pytest.skip("this machine's clock needs a system call")
    assert sum("clock_gettime" in name for name in names) > len(names) / 4


def test_function_behind_a_jump_in_the_vdso():
    Path("vdso.c").write_text("static __attribute__((noinline)) int work(volatile int *at) {"
                              "while (*at) at++; return at[1]; }"
                              "int __vdso_time(int *at) { return work(at); }")
    image = compile_program(Path("vdso").resolve(), "-shared", "-nostdlib",
                            "-Wl,-z,noseparate-code", Path("vdso.c").resolve())
    addresses = [probe.BASE + address for address in addresses_in(image, "work")]
    run("strip", image)
    place(image, f"no-cache/{by_id(image)}/vdso")
    mapped = probe.mapping(probe.BASE, 4096, 0, "[vdso]", probe.build_id(image), 2)
    assert read_chains(probe.write_samples(Path("a.data"), mapped, addresses, 2)) == [
        ["__vdso_time"]]


def leaf_library(name):
    return compile_program(Path(f"lib{name}.so").resolve(), "-shared", "-fPIC", f"-DLEAF={name}",
                           "-g", "leaf_library.c")


@pytest.mark.parametrize("recorder", ["sonde", "perf"])
def test_library_inside_an_apk(recorder):
    caller = compile_program(Path("caller").resolve(), "leaf_caller.c")
    with zipfile.ZipFile("app.apk", "w") as archive:
        archive.writestr("classes.dex", "text" * 100, zipfile.ZIP_DEFLATED)
        for name in "one", "two":
            member = zipfile.ZipInfo(f"lib/x86_64/lib{name}.so")
            member.extra = bytes(-(archive.fp.tell() + 30 + len(member.filename)) % 4096)
            start = archive.fp.tell() + 30 + len(member.filename) + len(member.extra)
            archive.writestr(member, leaf_library(name).read_bytes())
    offset, address, size = probe.code_segment(Path("libtwo.so"))
    command = [caller, "map", "app.apk", start + offset, size,
               addresses_in("libtwo.so", "two")[0] - address]
    if recorder == "perf":
        perf_record("sonde.data", "--call-graph", "dwarf", "--", *command)
    else:
        sonde("record", "--", *command)
    samples = with_leaf(read_samples("sonde.data"), "two")
    assert_stacks(samples, ["two", "call_leaf", "main"])
    leaf = samples[0]["frames"][0]
    assert leaf["module"] == f"{Path.cwd()}/app.apk!/lib/x86_64/libtwo.so"
    assert leaf["file"].endswith("leaf_library.c")


@pytest.mark.parametrize("replacement", [[], ["./libtwo.so"]])
def test_ordinary_user_names_files_that_are_gone(replacement):
    programs = [compile_program(Path("caller").resolve(), "leaf_caller.c"),
                leaf_library("one"), leaf_library("two")]
    with ordinary_user(*programs) as (directory, options):
        # A library that is deleted at once is gone before the recorder hears of its mapping.
        run(directory / "sonde", "record", "--", "./caller", "unlink", "./libone.so", "one",
            *replacement, **options)
        samples = read_samples(directory / "sonde.data")
    assert_stacks(with_leaf(samples, "one"), ["one", "call_leaf", "main"])


def test_binary_in_another_mount_namespace():
    if run("unshare", "-Urm", "true", status=None).returncode:
        pytest.skip("user namespaces are not allowed here")
    caller = compile_program(Path("caller").resolve(), "leaf_caller.c")
    leaf_library("one")
    place(leaf_library("two"), "inside/libone.so")
    sonde("record", "--", "unshare", "-Urm", "sh", "-c",
          f"mount -t tmpfs none inside && cp libone.so {caller} inside && touch inside/spare && "
          "exec inside/caller unlink inside/libone.so one inside/spare")
    assert_stacks(with_leaf(read_samples("sonde.data"), "one"), ["one", "call_leaf", "main"])


# debuginfod listens on every interface, so it gets a network of its own with only loopback.
SERVE = """
ip link set lo up
debuginfod -F -d :memory: -p 8002 served 2>server.log &
trap "kill -9 $!" EXIT
export DEBUGINFOD_URLS=http://127.0.0.1:8002 no_proxy=127.0.0.1
until DEBUGINFOD_CACHE_PATH=$(mktemp -d -p .) debuginfod-find debuginfo ./app; do sleep 0.05; done
export DEBUGINFOD_CACHE_PATH=$PWD/cache
$1 record -- ./app
test ! -e cache
$1 script --json > recorded.json
$1 script --json -i probe.data > imported.json
"""


def test_debuginfod_serves_readers_only():
    need("debuginfod", "debuginfod-find", "ip")
    if run("unshare", "-Urn", "true", status=None).returncode:
        pytest.skip("user namespaces are not allowed here")
    program = build()
    probe_function(program, mapped_as="/opt/app")
    place(program, "served/app")
    run("strip", program)
    run("unshare", "-Urn", "sh", "-ec", SERVE, "sh", SONDE)
    for output in "recorded.json", "imported.json":
        assert CHAIN in chains(map(json.loads, Path(output).read_text().splitlines()))
    assert [None] in read_chains("sonde.data")
    loaded = sonde("script", env={**os.environ, "LD_DEBUG": "libs"}).stderr
    assert "libelf" in loaded and "libdebuginfod" not in loaded
