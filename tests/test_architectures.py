"""Stacks on aarch64, 32-bit ARM and i386: recorded in guests, and read on this machine.

Run with -s to see the share of complete stacks of each program.
"""

import json
import platform
import re
import shutil
from collections import Counter
from itertools import takewhile
from pathlib import Path

import pytest

import guest
from perf_files import perf_record
from support import compile_program, need, read_samples, run, sonde, user_symbols
from symbol_support import probe

CALLERS = {
    "run_all": "main", "frameless_leaf": "repeat", "many_calls": "repeat",
    "tiny_frame": "many_calls", "tiny_leaf": "tiny_frame", "large_frame": "repeat",
    "variadic_frame": "large_frame", "floating_frame": "variadic_frame",
    "variable_frame": "floating_frame", "under_variable_frame": "variable_frame",
    "through_libc": "repeat", "compare": "through_libc", "into_vdso": "repeat",
    "into_kernel": "repeat", "raises": "repeat", "plain_handler": "raises",
    "awaits_signal": "repeat", "interrupted_leaf": "awaits_signal", "in_thread": "repeat",
    "through_generated": "repeat", "under_generated": "through_generated",
}
CALLS = {*CALLERS.items(), ("repeat", "run_all"), ("repeat", "thread_main"),
         ("info_handler", "interrupted_leaf"), ("info_handler", "awaits_signal")}
OWN = {name for call in CALLS for name in call}
OUTERMOST = {"main", "thread_main"}
CALLED_FROM_OUTSIDE = {"compare", "plain_handler", "info_handler", "under_generated", *OUTERMOST}
BUSY = {"frameless_leaf", "tiny_frame", "under_variable_frame", "through_libc", "into_vdso",
        "into_kernel", "plain_handler", "info_handler", "in_thread"}

# Without -g or -funwind-tables, GCC gives C for 32-bit ARM no tables at all.
PROGRAMS = {
    "a64": ("aarch64", []),
    "a64-signed": ("aarch64", ["-static", "-mbranch-protection=standard"]),
    "a64-no-tables": ("aarch64", ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]),
    "a64-generated": ("aarch64", ["-fno-omit-frame-pointer", "-DGENERATED_CODE"]),
    "a64-clang": ("aarch64", ["-fuse-ld=lld", "-Wl,-z,max-page-size=16384"]),
    "thumb-debug": ("arm", ["-g"]),
    "thumb-exidx": ("arm", ["-funwind-tables"]),
    "thumb-clang": ("arm", ["-fuse-ld=lld", "-mthumb", "-funwind-tables"]),
    "thumb-no-tables": ("arm", ["-DNO_RESTORER"]),
    "arm-exidx": ("arm", ["-static", "-marm", "-funwind-tables"]),
    "i386": ("i386", []),
    "i386-static": ("i386", ["-static"]),
    "i386-clang": ("i386", ["-fuse-ld=lld"]),
}
RECORD = "record -F 999"
MOVES_REGISTERS = re.compile("sigreturn|do_notify_resume|do_signal")


def build(*names):
    """Stripped programs for the guest. Their twins with symbols are under symfs/."""
    need("clang", "ld.lld")
    Path("symfs/work").mkdir(parents=True)
    for name in names:
        arch, flags = PROGRAMS[name]
        whole, triplet = Path.cwd() / "symfs/work" / name, guest.TRIPLETS[arch]
        need(f"{triplet}-gcc")
        if name.endswith("clang"):
            compile_program(whole, f"--target={triplet}", "call_shapes.c", *flags, compiler="clang")
        else:
            guest.compile_for(arch, whole, "call_shapes.c", *flags)
        run(f"{triplet}-strip", "--keep-section=.debug_frame", whole, "-o", name)
    return [Path(name) for name in names]


def one_by_one(names):
    return "sh -ec '" + "; ".join(f"./{name}" for name in names) + "'"


def samples_of(name, samples):
    """A program's samples, with its own frames named by what nm finds in its twin."""
    listing = run(f"{guest.TRIPLETS[PROGRAMS[name][0]]}-nm", "-S", f"symfs/work/{name}").stdout
    functions = [(int(start, 16) & ~1, int(size, 16), symbol) for start, size, symbol
                 in re.findall(r"^(\w+) (\w+) T (\w+)$", listing, re.M) if symbol in OWN]
    # While the kernel enters or leaves a handler, the user's registers can be of two moments.
    samples = [sample for sample in samples if sample["comm"] == name and (
        sample["stop"] == "root"
        or not any(MOVES_REGISTERS.search(frame["symbol"] or "") for frame in sample["frames"]))]
    for frame in (frame for sample in samples for frame in sample["frames"]):
        if frame["module"] == f"/work/{name}":
            frame["symbol"] = next((symbol for start, size, symbol in functions
                                    if 0 <= int(frame["address"], 16) - start < size), None)
    return samples


def check_callers(name, samples):
    for sample in samples:
        names = user_symbols(sample)
        own = [symbol for symbol in names if symbol in OWN]
        assert set(zip(own, own[1:])) <= CALLS, (name, names)
        for callee, caller in zip(names, names[1:]):
            assert callee not in OWN - CALLED_FROM_OUTSIDE or caller in OWN, (name, names)
        assert not own or sample["stop"] != "root" or own[-1] in OUTERMOST, (name, names)


def check_program(name, samples, busy=BUSY):
    samples = samples_of(name, samples)
    check_callers(name, samples)
    # In exec and exit, and until the stack's pages are touched, the kernel has nothing to copy.
    working = [at for at, sample in enumerate(samples) if "repeat" in user_symbols(sample)]
    samples = samples[working[0]:working[-1]]
    stops = Counter(sample["stop"] for sample in samples)
    print(f"{name}: {stops['root'] / len(samples):.1%} of {len(samples)} complete; {dict(stops)}")
    assert stops["root"] >= 0.98 * len(samples), (name, stops)

    complete = [sample for sample in samples if sample["stop"] == "root"]
    seen = {symbol for sample in complete for symbol in user_symbols(sample)}
    assert not busy - seen, name
    assert ("under_generated" in seen) == (name == "a64-generated")
    if PROGRAMS[name][0] == "aarch64":
        assert all(frame["symbol"] for sample in complete if "raises" in user_symbols(sample)
                   for frame in sample["frames"] if frame["module"] == "[vdso]"), name
    assert any(frame["module"].endswith("[vdso]") for sample in complete
               if "into_vdso" in user_symbols(sample) for frame in sample["frames"]), name


def is_in_exec(sample):
    return any(frame["symbol"] == "begin_new_exec" for frame in sample["frames"])


def check_other_stacks(samples):
    """The stacks of other_stacks.c: their outer frames, and the reason why they end there."""
    found = set()
    for sample in samples:
        names = user_symbols(sample)
        if names[:1] != ["leaf"]:
            continue
        # ARM's kernels lose the last bytes before a guard, and so some of these frames.
        if names == ["leaf", "on_end_of_memory", "call_on"][:len(names)]:
            names = ["leaf", "on_end_of_memory"]
        found.add((*(names[1:2] if names[1] == "on_signal_stack" else names[1:]), sample["stop"]))
    assert found == {
        ("on_alloca", "under_alloca", "copy_ended"),
        *((f"on_{place}", "stack_switch")
          for place in ("context", "signal_stack", "end_of_memory")),
        *((f"on_{place}", "call_on", "stack_switch")
          for place in ("far_below", "just_below", "above"))}


@pytest.mark.parametrize("recorder", ["sonde", "perf"])
def test_a_switch_of_stacks_is_no_end_of_the_copy(recorder):
    program = compile_program("other_stacks", "other_stacks.c")
    if recorder == "sonde":
        sonde("record", "-F", "2000", "--no-join", "-o", "data", "--", program)
    else:
        perf_record("data", "-e", "cpu-clock:u", "-F", "999", "--call-graph", "dwarf", program)
    check_other_stacks(read_samples("data"))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="GCC splits no stacks on this CPU")
def test_a_split_stack_ends_in_a_switch_wherever_its_segments_lie():
    program = compile_program("split", "-fsplit-stack", "deep_turns.c")
    sonde("record", "-F", "2000", "--no-join", "--call-graph", "dwarf,32768", "-o", "data", "--",
          program, "return", 1, 30_000)
    assert {sample["stop"] for sample in read_samples("data")
            if user_symbols(sample)[:1] == ["spin_a"]} == {"stack_switch"}


def record_and_check(kernel, names_by_agent):
    guest.need(kernel)
    files = {f"agent-{arch}": guest.agent(arch) for arch in names_by_agent}
    files.update((path.name, path) for path in build(*sum(names_by_agent.values(), [])))
    cpu = PROGRAMS[next(iter(names_by_agent.values()))[0]][0]
    files["other_stacks"] = guest.compile_for(cpu, "other_stacks", "other_stacks.c")
    commands = [f"./agent-{arch} {RECORD} -o /out/{arch} -- {one_by_one(names)}"
                for arch, names in names_by_agent.items()]
    commands.append(f"./agent-{kernel} {RECORD} --no-join -o /out/stacks ./other_stacks")
    done = guest.run(" && ".join(commands), kernel, files=files)
    check_other_stacks(read_samples(done.out / "stacks"))
    for arch, names in names_by_agent.items():
        samples = read_samples(done.out / arch)
        # Until its first exec is over, the command has the registers of Sonde's own child.
        for sample in takewhile(is_in_exec, samples):
            assert not user_symbols(sample), sample
        for name in names:
            check_program(name, samples)


def test_aarch64():
    record_and_check("aarch64", {"aarch64": [name for name in PROGRAMS if "a64" in name]})


def test_frame_pointers_on_aarch64_keep_the_caller_of_a_frameless_leaf():
    guest.need("aarch64")
    name = "a64-generated"
    done = guest.run(f"sonde {RECORD} -e cpu-clock:u --call-graph fp -o /out/data ./{name}",
                     "aarch64", files=build(name))
    stacks = [user_symbols(sample) for sample in samples_of(name, read_samples(done.out / "data"))]
    assert {tuple(names[:3]) for names in stacks if names[:1] == ["frameless_leaf"]} == {
        ("frameless_leaf", "repeat", "run_all")}
    assert not any(callee == caller for names in stacks
                   for callee, caller in zip(names, names[1:]) if callee in OWN)


def test_32_bit_arm_with_both_agents():
    record_and_check("aarch64", {"aarch64": ["thumb-debug", "thumb-exidx", "thumb-no-tables"],
                                 "arm": ["arm-exidx", "thumb-clang"]})


def test_i386_under_an_x86_64_kernel():
    record_and_check("x86_64", {"x86_64": ["i386", "i386-static", "i386-clang"]})


@pytest.mark.parametrize("arch, linker", [("arm", "bfd"), ("arm", "gold"), ("arm", "lld"),
                                          ("arm", "mold"), ("aarch64", "lld"),
                                          ("aarch64", "mold")])
def test_a_tail_call_enters_a_named_plt_stub(arch, linker):
    """From Thumb, GNU ld's stub has an entrance of its own."""
    triplet = guest.TRIPLETS[arch]
    need(f"{triplet}-gcc", f"ld.{linker}")
    Path("tail.c").write_text("int puts(const char *); int tail(char *s) { return puts(s); }")
    if linker in ("lld", "mold"):
        Path(f"ld.{linker}").symlink_to(shutil.which(f"ld.{linker}"))
    signed = ["-Wl,-z,force-bti,-z,pac-plt"] if (arch, linker) == ("aarch64", "lld") else []
    run(f"{triplet}-gcc", "-O2", "-shared", "-fPIC", "-B.", f"-fuse-ld={linker}", *signed,
        "tail.c", "-o", "libtail.so")
    sections = run("readelf", "-SW", "libtail.so").stdout
    plt = re.search(r"\.plt +PROGBITS +(\w+) \w+ (\w+)", sections)
    start, size = int(plt[1], 16), int(plt[2], 16)
    code = run(f"{triplet}-objdump", "--disassemble=tail", "libtail.so").stdout
    target = int(re.search(r"\tb(?:\.w)?\s+(\w+) <", code)[1], 16)
    # The other linkers go from Thumb through a veneer, and so each word of their PLT is tried.
    addresses = [target] if start <= target < start + size else range(start, start + size, 4)
    recording = probe.write_probe(Path("probe.data"), Path("libtail.so").resolve(), addresses)
    assert ["puts@plt"] in [user_symbols(sample) for sample in read_samples(recording)]


def test_stat_scales_multiplexed_hardware_counters():
    guest.need("aarch64")
    # Twice as many events as the PMU has counters for them.
    done = guest.run(f"""set -e
        sonde stat --json -o /out/alone -e cycles,instructions,cache-misses -- seq 10000
        sonde stat --json -o /out/shared -e {",".join(["instructions"] * 12)} -- seq 10000
        """, "aarch64")
    cycles, instructions, misses = json.loads((done.out / "alone").read_text())["counters"]
    assert instructions["running_ns"] == instructions["enabled_ns"]
    # QEMU's clock runs at 1 GHz, and shift=3 gives an instruction 8 ns.
    assert cycles["value"] == pytest.approx(8 * instructions["value"], rel=0.01)
    assert misses["value"] is None
    shared = json.loads((done.out / "shared").read_text())["counters"]
    assert len(shared) == 12
    for counter in shared:
        assert counter["running_ns"] / counter["enabled_ns"] == pytest.approx(0.5, abs=0.15)
        assert counter["value"] == pytest.approx(instructions["value"], rel=0.1)


def test_perf_data_of_aarch64_is_unwound_here():
    guest.need("aarch64")
    programs = build("a64-signed", "thumb-exidx")
    perf = guest.debian("aarch64") / "usr/bin/perf"
    for path, library in guest.libraries_of(*programs).items():
        Path(f"symfs{path}").parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, f"symfs{path}")
    # With SVE, this perf asks for a register that the kernel refuses to software events.
    cpu = ["-cpu", "max,pauth-impdef=on,sve=off"]
    done = guest.run(f"""set -e
        ./perf record -e cpu-clock:u -F 999 --call-graph dwarf,16384 -m 2048 --no-bpf-event \
            -o /out/perf.data -- {one_by_one(program.name for program in programs)}
        cp /root/.debug/*vdso*/*/vdso /out/""", "aarch64", files=[*programs, perf],
                     qemu=cpu)
    shutil.copy(done.out / "vdso", "symfs/[vdso]")
    samples = read_samples(done.out / "perf.data", "--symfs", "symfs")
    # The kernel is not sampled, and into_kernel spends next to no time outside it.
    busy = BUSY - {"into_kernel"}
    check_program("a64-signed", samples, busy)

    # perf keeps no copy of the 32-bit vDSO, so stacks end there, and say why.
    samples = samples_of("thumb-exidx", samples)
    check_callers("thumb-exidx", samples)
    in_vdso = [sample for sample in samples if sample["frames"][-1]["module"] == "[vdso]"]
    assert {sample["stop"] for sample in in_vdso} == {"no_binary"}
    seen = {symbol for sample in samples if sample["stop"] == "root"
            for symbol in user_symbols(sample)}
    assert not busy - {"into_vdso"} - seen
