"""ART in a live process: its real interpreter where Debian has one, and otherwise a stand-in."""

import os
import platform
import random
import shutil
import zipfile
from pathlib import Path

import pytest

import art_files
import guest
from art_app import (DEX, add, build, call, called, jit, names, nterp, oat_steps, record_late,
                     recorded, tell, touches)
from art_files import CACHE, line_at, methods_of
from attaching import finish, recorder, started
from support import compile_program, read_samples, run, sonde, sonde_json

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="its JIT's code is x86-64's")

LIBART = Path("/usr/lib/x86_64-linux-gnu/android")
CHECK_OUT, TOTAL, PRICE = "shop.Cart.checkOut", "shop.Cart.total", "shop.Cart$Item.price"
DESCRIBE, LINELESS = "shop.Cart.describe", "shop.Cart$Item.lineless"


@pytest.fixture(scope="module")
def dex(tmp_path_factory):
    path = tmp_path_factory.mktemp("dex") / "classes.dex"
    art_files.assemble(path)
    return path


@pytest.fixture(scope="module")
def methods(dex):
    return by_name(dex)


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return build(tmp_path_factory.mktemp("app"), "x86_64")


def by_name(path):
    # dexdump spells a nested class with a dot.
    return {method.name.replace("Cart.Item", "Cart$Item"): method for method in methods_of(path)}


def load(path, offset=0, size=None, name=""):
    return [f"map {DEX:x} {path} {name}".strip(),
            f"dex 3f00 {DEX + offset:x} {size or Path(path).stat().st_size:x}"]


def places(sample):
    return [(frame["symbol"], frame["file"], frame["line"]) for frame in called(sample)]


def test_the_real_interpreter(dex, methods):
    if "11.0.0" not in run("dpkg-query", "-W", "android-libart", status=None).stdout:
        pytest.skip("Debian's android-libart 11 is not installed")
    libraries = [f"{LIBART}/lib{name}.so.0" for name in (
        "art dexfile_external sigchain nativebridge nativeloader backtrace ziparchive base log"
    ).split()]
    program = compile_program("nterp", "art_nterp.c", "-Wl,--no-as-needed", *libraries,
                              "-l:libz.so.1", "-l:liblz4.so.1",
                              f"-Wl,-rpath,{LIBART},--allow-shlib-undefined")
    # A method's index is its place in the order of names.
    items = [number for index, name in [(3, CHECK_OUT), (5, TOTAL), (2, PRICE)]
             for number in (index, methods[name].start - 16)]
    with started(program, dex, 0.2, *items) as child, \
            recorder("-p", child.pid, "-e", "cpu-clock:u", "-F", 4000) as recording:
        print(file=child.stdin, flush=True)
        assert child.stdout.readline()
        recording.terminate()
        finish(recording)
    samples = read_samples("sonde.data")
    stacks = [tuple((frame["symbol"], frame["line"]) for frame in sample["frames"][::-1]
                    if frame["runtime"] == "art" or frame["symbol"] == "native_pay")
              for sample in samples]
    callers = {(), ((CHECK_OUT, 10),), ((CHECK_OUT, 12),), ((CHECK_OUT, 10), (TOTAL, 300))}
    assert {stack[:-1] for stack in stacks} == callers
    assert {stack[-1][0] for stack in stacks if stack[:-1] == ((CHECK_OUT, 12),)} == {"native_pay"}
    assert {stack[2][0] for stack in stacks if len(stack) == 3} == {PRICE}
    assert {5, 6} <= {stack[2][1] for stack in stacks if len(stack) == 3} <= {5, 6, 8}
    assert {sample["stop"] for sample in samples} == {"root"}
    # This libart is stripped, which matters little once methods stand in for its interpreter.
    assert all(spot["share"] < 30 for spot in sonde_json("info")["blind"]
               if spot["kind"] in ("unnamed_code", "interpreter"))


def mixed_scene(app, dex, methods, cpu):
    """The setup and the script of stacks with each kind of frame."""
    oat = oat_steps(app)
    setup = [*load(dex), add(0, {0: PRICE}, cpu=cpu), add(1, {1: "a.B.one", 2: "a.B.two"}, cpu=cpu),
             add(2, {3: "a.B.three", 4: "art_jni_trampoline"}, cpu=cpu, compressed=True)]
    return setup, [
        call(nterp(methods[CHECK_OUT].start + 6), jit(2), jit(1), oat[TOTAL], jit(3), jit(0),
             f"ExecuteSwitchImplAsm:{DEX + methods[DESCRIBE].start:x}"),
        call(nterp(methods[TOTAL].start + 4), oat["art_jni_trampoline"], "Thread_sleep:0"),
        call(jit(1), jit(4), "Thread_sleep:0"),
        call(nterp(methods[PRICE].start), "art_quick_invoke_stub:0", jit(0))]


def check_mixed_scene(path="sonde.data"):
    # The interpreter itself takes a fault at its first bytecode.
    first = next(sample for sample in read_samples(path)
                 if sample["frames"][0]["symbol"] == CHECK_OUT)
    assert [frame["symbol"] for frame in first["frames"][1:3]] == ["run", "main"]
    samples = touches(path=path)
    assert places(samples[0]) == [
        (CHECK_OUT, "Cart.kt", 12), ("a.B.two", None, None), ("a.B.one", None, None),
        (TOTAL, "Cart.kt", None), ("a.B.three", None, None), (PRICE, "Item.java", None),
        (DESCRIBE, "Cart.kt", None)]
    assert {frame["runtime"] for frame in called(samples[0])} == {"art"}
    assert [os.path.basename(frame["module"]) for frame in called(samples[0])] == [
        "classes.dex" if name.startswith("shop") else "[JIT cache]" for name in names(samples[0])]
    assert list(map(names, samples[1:])) == [
        [TOTAL, "Thread_sleep"], ["a.B.one", "Thread_sleep"], [PRICE]]
    assert all("main" in [frame["symbol"] for frame in sample["frames"]] for sample in samples)


def test_each_kind_of_frame(app, dex, methods):
    record_late(app, *mixed_scene(app, dex, methods, "x86_64"))
    check_mixed_scene()
    assert names(touches("--native")[1]) == [
        "art_quick_invoke_stub", TOTAL, "ExecuteNterpImpl", "art_jni_trampoline", "Thread_sleep"]
    # However it ran, a method is one row.
    assert [row["symbol"] for row in sonde_json("report", "--children")["rows"]].count(TOTAL) == 1
    Path("mapping.txt").write_text("real.Name -> a.B:\n    void first() -> one\n")
    assert names(touches("--mapping", "mapping.txt")[2])[0] == "real.Name.first"


def test_android_9_on_32_bit_x86(dex, methods):
    app = build(Path("old").absolute(), "i386", "-DANDROID_9")
    record_late(app, *mixed_scene(app, dex, methods, "i386"))
    check_mixed_scene()


def test_the_agent_on_arm_cpus(dex, methods):
    files = {"/work/classes.dex": dex}
    for cpu in "aarch64", "arm":
        app = build(Path(cpu).absolute(), cpu)
        for name, lines in zip(("setup", "script"), mixed_scene(app, dex, methods, cpu)):
            text = "\n".join([*lines, "sync\n"]).replace(str(dex), "/work/classes.dex")
            (app.parent / name).write_text(text)
        files |= {f"/work/{cpu}/{name}": app.parent / name
                  for name in ("app", "libart.so", "base.odex", "setup", "script")}
    done = guest.run("""for cpu in aarch64 arm; do
        cd /work/$cpu; mkfifo in out ready
        ./app ./base.odex <in >out & app=$!
        exec 3>in 4<out; cat setup >&3; read -r line <&4
        sonde record -p $app -e page-faults:u -c 1 --call-graph dwarf,4096 -o /out/$cpu \\
            --ready-fd 1 >ready 3>&- &
        read -r line <ready; cat script >&3; read -r line <&4
        kill $!; wait $! || exit; exec 3>&-
        wait # Its SIGCHLD would interrupt the shell as that opens the next pipe.
    done""", arch="aarch64", files=files)
    for cpu in "aarch64", "arm":
        check_mixed_scene(done.out / cpu)


@pytest.mark.parametrize("form", ["apk", "extracted", "vdex", "container"])
def test_each_instruction_has_the_method_and_line_that_dexdump_gives(app, dex, methods, form):
    content, module = dex.read_bytes(), os.path.abspath(f"base.{form}")
    if form == "apk":
        with zipfile.ZipFile(module, "w") as apk:
            apk.writestr("classes.dex", content)
        origin = Path(module).read_bytes().index(content)
        setup = load(module, origin, len(content))
    elif form == "extracted":
        origin, module = 0, "/data/app/base.apk"
        setup = load(dex, name=f"dalvik-classes.dex extracted in memory from {module}!classes.dex")
    elif form == "vdex":
        content = art_files.compact(content, padded=[methods[TOTAL].start])
        Path("a.cdex").write_bytes(content)
        methods = by_name("a.cdex")
        assert methods[TOTAL].size > 8192 and methods[TOTAL].lines[1] == (4, 300)
        Path(module).write_bytes(b"vdex".ljust(64, b"\0") + content)
        # ART 11 gives a size that leaves out the data, from which dexdump counts.
        own_size = int.from_bytes(content[32:36], "little")
        origin, setup = 64 + own_size, load(module, 64, own_size)
    else:
        content, header = art_files.in_container(content)
        Path(module).write_bytes(content)
        origin, setup = 0, load(module, header, 120)
    wanted = {method.start + offset: (name, method.file, line_at(method, offset), module)
              for name, method in methods.items()
              for offset in [*range(0, min(method.size, 40), 2), method.size - 2]}
    assert len(methods) == 5
    for method in methods.values():
        wanted[method.start - 2] = wanted[method.start + method.size] = (None, None, None, "[art]")
    samples = record_late(app, setup, [call(nterp(origin + offset)) for offset in wanted])
    assert [(*places(sample)[0], called(sample)[0]["module"]) for sample in samples] == list(
        wanted.values())
    assert {sample["stop"] for sample in samples} == {"root"}


def test_bytecode_that_methods_share_is_marked(app, dex, methods):
    content = art_files.compact(dex.read_bytes(),
                                shared={methods[LINELESS].start: methods[PRICE].start})
    Path("a.cdex").write_bytes(content)
    start = int.from_bytes(content[32:36], "little") + by_name("a.cdex")[PRICE].start
    (sample,) = record_late(app, load("a.cdex"), [call(nterp(start))])
    assert places(sample)[0] in [(f"{name} [DEDUPED]", "Item.java", None)
                                 for name in (PRICE, LINELESS)]


def test_a_dex_file_lends_no_name_to_the_one_before_it(app, dex, methods):
    Path("other.dex").write_bytes(dex.read_bytes().replace(b"Lshop/", b"Lshoe/"))
    step = call(nterp(methods[TOTAL].start))
    samples = record_late(app, load(dex), [step, "remove 3f00", *load("other.dex"), step])
    assert list(map(names, samples)) == [[None], ["shoe.Cart.total"]]


A, B, C = "a.A.run", "a.B.run", "a.C.run"
USE = call(jit(0))


def pack(methods, *old):
    return [add(0x80, methods), *(f"remove {number:x}" for number in old)]


@pytest.mark.parametrize("script, expected", [
    pytest.param([add(1, {1: B}), call(jit(1)), USE], [B, A], id="added"),
    pytest.param([call(jit(1)), add(1, {1: B}), call(jit(1))], [None, B], id="described later"),
    pytest.param([USE, "remove 0", add(1, {0: B}), USE, USE, USE, "remove 1", add(2, {0: C}), USE],
                 [None, None, None, None, C], id="reused"),
    pytest.param(["remove 0", add(1, {0: B}), USE, "remove 1", add(2, {0: A}), USE], [None, A],
                 id="reused and back"),
    pytest.param([USE, add(1, {1: B}), add(2, {2: C}), add(3, {3: C}), call(jit(1)),
                  *pack({0: A, 1: B, 2: C, 3: C}, 0, 1, 2, 3), USE], [A, B, A], id="packed"),
    pytest.param([USE, "remove 0", add(1, {0: B}), add(2, {1: C}), *pack({0: B, 1: C}, 1, 2), USE],
                 [None, B], id="reused and packed"),
    pytest.param([add(1, {1: B}), call(jit(1)), USE, "remove 1", add(2, {1: C}),
                  *pack({0: A, 1: C}, 0, 2)], [None, A], id="new, reused and packed"),
    pytest.param(["remove 0", add(1, {0: B}), USE, "remove 1", add(2, {0: A}), add(3, {1: C}),
                  *pack({0: A, 1: C}, 2, 3), USE], [None, A], id="back and packed"),
    pytest.param([call(jit(5)), add(1, {5: B, 6: C}, to="zygote", compressed=True), call(jit(6)),
                  USE], [B, C, A], id="zygote"),
])
def test_compiled_code_has_the_name_of_its_instant_or_none(app, script, expected):
    samples = record_late(app, ["jit 100", "zygote 101", add(0, {0: A})], script)
    assert [names(sample)[-1] for sample in samples] == expected
    assert [sample["stop"] for sample in samples] == [
        "root" if name else "no_unwind_info" for name in expected]


def test_no_name_is_lent_while_the_lists_are_read(app):
    """Few places and few names, with ART's order of packing and freeing."""
    choose = random.Random(1).choice
    script, truth, live, entries = [], [], {}, []

    def list_file(methods, **options):
        entries.append(len(script))
        script.append(add(len(script), methods, **options))

    for turn in range(400):
        place = choose(range(4))
        if live.pop(place, None) or turn % 5 == 0:
            old, entries[:] = entries[:], []
            if live:
                list_file(live, compressed=turn % 8 == 0)
            script += [f"remove {number:x}" for number in old]
        live[place] = choose([A, B, C])
        list_file({place: live[place]})
        for place in choose(list(live)), choose(list(live)):
            script.append(call(jit(place)))
            truth.append(live[place])
    with recorded(app, []) as (child, _):
        for start in range(0, len(script), 5):
            tell(child, script[start:start + 5])
    found = [names(sample)[-1] for sample in touches()]
    assert [name or right for name, right in zip(found, truth, strict=True)] == truth
    assert found[-1]


def test_full_debug_information_gives_lines(app, dex):
    Path("a.s").write_text('''.cfi_sections .debug_frame
        .file 1 "shop/Cart.kt"
        .type method, @function
        method: .cfi_startproc; .loc 1 20; .skip 2; .cfi_def_cfa_offset 16; .cfi_offset 12, -16
        nop; .loc 1 21; nop; .skip 60; .cfi_endproc; .size method, 64\n''')
    elf = compile_program("a.elf", "-g", "-nostdlib", "-static", f"-Wl,-e0,-Ttext={CACHE:x}",
                          os.path.abspath("a.s"))
    run("llvm-objcopy", "--only-keep-debug", f"--redefine-sym=method=void {TOTAL}(int, long)", elf)
    (sample,) = record_late(app, [*load(dex), f"jit 0 {elf.read_bytes().hex()}"], [USE])
    assert places(sample) == [(TOTAL, "Cart.kt", 21)]


@pytest.mark.parametrize("options", [(), ("--no-runtimes",)])
def test_code_that_art_does_not_describe_ends_the_stack_with_a_remedy(app, options):
    samples = record_late(app, [], [USE] * 20, *options)
    assert {(len(sample["frames"]), sample["stop"]) for sample in samples} == {
        (2, "no_unwind_info")}
    advice = sonde("info").stdout
    assert "debug.generate-debug-info" in advice and "frame pointers" not in advice


def test_lists_of_an_unknown_form_are_refused(app):
    shutil.copytree(app.parent, "later")
    library = Path("later/libart.so")
    library.write_bytes(library.read_bytes().replace(b"Android2", b"Android3"))
    (sample,) = record_late(Path("later/app").absolute(), [add(0, {0: A})], [USE])
    assert names(sample) == [None]
    assert "in a form that this Sonde does not know" in sonde("info").stdout


def test_an_oat_file_without_names_keeps_its_addresses(app):
    (sample,) = record_late(app, [], [call(oat_steps(app)[TOTAL])], oat="bare.odex")
    frame = sample["frames"][1]
    assert (frame["symbol"], frame["runtime"]) == (None, None) and frame["address"]
    assert frame["module"].endswith("/bare.odex")
