"""`sonde annotate`, against the program's own source and the samples that `script` gives."""

import collections
import os
import re
import shutil
from pathlib import Path

import pytest

import guest
from support import PROGRAMS, compile_program, need, read_samples, run, sonde, sonde_json
from symbol_support import addresses_in, probe

SOURCE = (PROGRAMS / "hot_spot.c").read_text().splitlines()


def line_with(text):
    return next(number for number, line in enumerate(SOURCE, 1) if text in line)


def record(*flags, source="hot_spot.c"):
    need("objdump")
    program = compile_program(Path("-a $(b);").resolve(), source, *flags)
    sonde("record", "--", program, 150)
    return program


def annotate(*arguments, **options):
    return sonde_json("annotate", *arguments, **options)["functions"][0]


def path_with(**tools):
    os.mkdir("bin")
    for name, tool in tools.items():
        need(tool)
        os.symlink(shutil.which(tool), f"bin/{name.replace('_', '-')}")
    return {**os.environ, "PATH": os.path.abspath("bin"), "ANDROID_HOME": "",
            "ANDROID_NDK_HOME": os.path.abspath("ndk"), "ANDROID_NDK_ROOT": ""}


@pytest.mark.parametrize("objdump", ["objdump", "llvm-objdump"])
def test_samples_fall_on_their_instructions_and_lines(objdump):
    need(objdump)
    record("-g")
    function = annotate("hot_spot", "--objdump", objdump)
    leaves = collections.Counter(
        sample["frames"][0]["address"] for sample in read_samples("sonde.data", "--no-inline")
        if sample["frames"][0]["symbol"] == "hot_spot")
    rows = function["instructions"]
    assert {row["address"]: row["self"] for row in rows if row["self"]} == leaves
    hottest = function["lines"][0]
    assert hottest["line"] == line_with("the hot line") and "the hot line" in hottest["text"]
    assert hottest["self"] > 0.9 * function["self"]

    caller = annotate("heavy_caller", "--objdump", objdump)
    call = max(caller["instructions"], key=lambda row: row["calls"])
    assert call["text"].endswith("<hot_spot>") and call["line"] == line_with("hot_spot(300000)")


def test_text_shows_the_hottest_function_and_finds_moved_sources():
    record("-g", f"-fdebug-prefix-map={PROGRAMS}=/absent/build")
    done = sonde("annotate")
    assert done.stdout.startswith("hot_spot in ") and "--source-dir" in done.stderr
    text = sonde("annotate", "--source-dir", PROGRAMS, "-M", "intel").stdout
    assert re.search(r"Hottest lines\n *\d\d+\.\d\d% .* hot_spot.c:\d+  for \(long i", text)
    assert "%rax" in done.stdout and "%rax" not in text
    for option in "-s", "--symbol":
        assert sonde("annotate", option, "main").stdout == sonde("annotate", "main").stdout
    assert "no function" in sonde("annotate", "absent", status=1).stderr


def test_operands_and_the_remedy_for_missing_lines():
    record()
    os.rename("sonde.data", "run")
    shutil.copy("/bin/true", "main")
    assert annotate("run")["symbol"] == "hot_spot"
    assert annotate("main", "run") == annotate("run", "main") == annotate("-i", "run", "main")
    assert sonde("annotate", "run", "*_caller").stderr.count("with -g") == 1
    assert "cannot open" in sonde("annotate", "absent.data", status=1).stderr


def test_stripped_function_ends_where_its_unwind_entry_does():
    record()
    whole = annotate("hot_spot")["instructions"]
    record("-s", "-rdynamic")
    function = annotate()
    assert re.search(r"\+0x[0-9a-f]+$", function["symbol"])
    assert len(function["instructions"]) == len(whole)
    targets = [row["text"] for row in function["instructions"] if "<" in row["text"]]
    assert targets and all("<+0x" in text for text in targets)


@pytest.mark.parametrize("flag", ["-Wl,--build-id", "-Wl,--build-id=none"])
def test_another_build_is_never_disassembled(flag):
    program = record(flag)
    kept = Path("symfs") / program.relative_to("/")
    kept.parent.mkdir(parents=True)
    program.rename(kept)
    compile_program(program, "hot_spot.c", flag, "-O1")
    done = sonde("annotate", "hot_spot", status=1)
    assert done.stdout == "" and "--symfs" in done.stderr
    assert annotate("hot_spot", "--symfs", "symfs")["self"] > 0


def test_no_objdump_says_what_to_install():
    record()
    said = sonde("annotate", env=path_with(), status=1).stderr
    assert "install llvm or binutils-" in said
    assert "cannot run absent" in sonde("annotate", "--objdump", "absent", status=1).stderr


def test_objdump_fits_the_binarys_machine():
    guest.need("aarch64")
    need("llvm-objdump")
    program = guest.compile_for("aarch64", "hot_spot", "-static", "hot_spot.c")
    out = guest.run("sonde record -e cpu-clock -o /out/data ./hot_spot 300", "aarch64",
                    files=[program]).out
    os.makedirs("symfs/work")
    shutil.copy(program, "symfs/work")
    arguments = ["hot_spot", "-i", out / "data", "--symfs", "symfs"]
    cross = annotate(*arguments)["instructions"]
    assert any(re.match(r"ldr +x\d", row["text"]) for row in cross)

    env = path_with(objdump="objdump")
    if run("objdump", "-d", "--stop-address=0", program, status=None).returncode:
        said = sonde("annotate", *arguments, env=env, status=1).stderr
        assert "binutils-aarch64-linux-gnu" in said
    tools = Path("ndk/toolchains/llvm/prebuilt/linux-x86_64/bin")
    tools.mkdir(parents=True)
    (tools / "llvm-objdump").symlink_to(shutil.which("llvm-objdump"))
    from_ndk = annotate(*arguments, env=env)["instructions"]
    assert [row["self"] for row in from_ndk] == [row["self"] for row in cross]


def test_kernel_that_moved_is_read_from_its_image():
    text, moved = 0xffffffff81000000, 0x1a00000
    vmlinux = compile_program(Path("vmlinux").resolve(), "hot_spot.c", "-pie", "-nostartfiles",
                              "-Wl,-e,main,--defsym=_text=main", f"-Wl,-Ttext-segment={text:#x}")
    start, hot = (addresses_in(vmlinux, name)[0] for name in ("main", "hot_spot"))
    mapping = probe.mapping(start + moved, 1 << 24, start + moved, "[kernel.kallsyms]_text",
                            probe.build_id(vmlinux), 1)
    data = probe.write_samples(Path("kernel.data"), mapping, [hot + moved], 1)
    assert "--vmlinux" in sonde("annotate", "-i", data, status=1).stderr
    first = annotate("hot_spot", "-i", data, "--vmlinux", vmlinux)["instructions"][0]
    assert (first["address"], first["self"]) == (hex(hot), 1)


def build_own_copy(compiler, *flags):
    need("objdump")
    shutil.copy(PROGRAMS / "hot_spot.c", "hot_spot.c")
    compile_program("built", Path("hot_spot.c").resolve(), f"-I{PROGRAMS}", *flags,
                    compiler=compiler)


def install_and_record():
    shutil.copy("built", "app")
    sonde("record", "--", "./app", 100)


def hottest_text(*options):
    return annotate("hot_spot", *options)["lines"][0]["text"]


@pytest.mark.parametrize("compiler, flag", [("clang", "-gdwarf-5"), ("clang", "-gdwarf-4"),
                                            ("gcc", "-gdwarf-5"), ("gcc", "-gdwarf-4")])
@pytest.mark.parametrize("added", [["    never_compiled();"], []])
def test_a_source_whose_lines_moved_before_the_install_is_not_shown(compiler, flag, added):
    build_own_copy(compiler, flag)
    at = line_with("the hot line") - 1
    Path("hot_spot.c").write_text("\n".join(SOURCE[:at] + added + SOURCE[at + (not added):]))
    os.utime("hot_spot.c", (1, 1))
    install_and_record()
    assert hottest_text() is None and hottest_text("--source-dir", ".") is None
    done = sonde("annotate", "hot_spot")
    assert "never_compiled" not in done.stdout and "hot_spot.c is not shown" in done.stderr
    assert "the hot line" in hottest_text("--source-dir", ".", "--source-dir", PROGRAMS)


def test_a_checksum_decides_whatever_the_times_say():
    build_own_copy("clang", "-gdwarf-5")
    install_and_record()
    os.utime("hot_spot.c", (2**31, 2**31))
    assert "the hot line" in hottest_text() and not sonde("annotate").stderr
    Path("hot_spot.c").write_text(Path("hot_spot.c").read_text().replace("hot line", "new line"))
    os.utime("hot_spot.c", (1, 1))
    assert hottest_text() is None


def test_without_a_checksum_a_source_newer_than_the_run_is_not_shown():
    build_own_copy("gcc", "-g")
    install_and_record()
    assert "the hot line" in hottest_text()
    os.utime("hot_spot.c", (2**31, 2**31))
    os.utime("app", (2**31 + 1, 2**31 + 1))
    assert hottest_text() is None
    assert "the hot line" in hottest_text("--source-dir", ".")
