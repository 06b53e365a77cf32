"""Makes the fuzz targets' first inputs: fuzz_seeds.py DIRECTORY.

DIRECTORY/inputs/TARGET gets the seeds, and DIRECTORY/files the programs and PMUs that they name.
"""

import io
import json
import lzma
import shutil
import struct
import sys
import zipfile
from pathlib import Path

import fuzz_art
import fuzz_jvm
import fuzz_profiles
import fuzz_python
import fuzz_v8
from configs import source
from support import PROGRAMS, ROOT, run
from test_reach_format import chunk, dump, module_chunk, number, run_chunk, sampled_chunk

STATIC = "-static -Wl,--eh-frame-hdr"
TABLES = "-fasynchronous-unwind-tables"
NO_TABLES = "-fno-asynchronous-unwind-tables -fno-unwind-tables"
ARM = "clang --target=armv7a-linux-gnueabihf"
AARCH64 = "clang --target=aarch64-linux-gnu"
I386 = "clang --target=i686-linux-gnu"
X86_64 = "clang --target=x86_64-linux-gnu"

FOR_UNWINDING = {
    "x86_64": f"{X86_64} {STATIC} {TABLES}",
    "i386": f"{I386} {STATIC} {TABLES}",
    "aarch64": f"{AARCH64} {STATIC} {TABLES} -mbranch-protection=standard",
    "arm": f"{ARM} {STATIC} -funwind-tables -Wl,--unresolved-symbols=ignore-all",
    "thumb": f"{ARM} -shared -mthumb -funwind-tables",
    "gcc": "gcc -shared -Wl,--no-eh-frame-hdr",
    "debug-frame": f"{X86_64} -static -gline-tables-only {NO_TABLES}",
    "no-tables": f"{I386} -shared -fno-omit-frame-pointer {NO_TABLES}",
    "go": f"{X86_64} -static -s -DGO_TABLE {NO_TABLES}",
}
FOR_NAMING = {
    "dwarf-5": f"{X86_64} -shared -gdwarf-5 -ffunction-sections",
    "dwarf-64": f"{X86_64} -shared -gdwarf-5 -gdwarf64",
    "dwarf-4": f"{AARCH64} -shared -gdwarf-4",
    "dwarf-2": f"{I386} -shared -gdwarf-2",
    "thumb": f"{ARM} -shared -mthumb -g1",
    "gcc-5": "gcc -shared -gdwarf-5",
    "gcc-3": "gcc -shared -gdwarf-3",
    "packed": f"{X86_64} -shared -g -Wl,--compress-debug-sections=zlib",
    "go": FOR_UNWINDING["go"],
}

PMUS = {
    "plain/cpu/type": "4",
    "plain/cpu/format/event": "config:0-7,32-35",
    "plain/cpu/format/ldlat": "config1:0-15",
    "plain/cpu/events/mem-loads": "event=0xcd,ldlat=3",
    "plain/power/type": "20",
    "plain/power/cpumask": "0,8",
    "plain/power/format/event": "config:0-7",
    "plain/power/events/energy": "event=?",
    "plain/power/events/energy.scale": "2.5e-1",
    "plain/power/events/energy.unit": "Joules",
    "hybrid/cpu_core/type": "4",
    "hybrid/cpu_core/cpus": "0-3",
    "hybrid/cpu_atom/type": "10",
    "hybrid/cpu_atom/cpus": "4-5,7",
    "tracing/events/sched/sched_switch/id": "300",
    "tracing/events/sched/sched_wakeup/id": "301",
}
EVENTS = ["cycles:ppu,L1-dcache-load-misses,r1a8", "{cycles,instructions:k}:SD", "sched:sched_*",
          "cpu/event=0x1cd,ldlat=3,name=x,period=9/u", "mem-loads,power/energy,event=2/",
          "cpu_core/cycles/P", "cpu-clock/freq=99/", "mem:0x1000/8:rw"]
CONFIGS = [
    "# A comment\nduration_ms: 0x10 buffers: { size_kb: 1 }\n" + source("""
        timebase { frequency: 99 counter: HW_CPU_CYCLES timestamp_clock: PERF_CLOCK_BOOTTIME
                   modifiers: [EVENT_MODIFIER_COUNT_USERSPACE, 2] name: 'a\\x41\\101\\n' "b" }
        followers < raw_event { type: 4 config: 5 config1: 6 } >, followers { counter: 2 };
        callstack_sampling { kernel_frames: true user_frames: UNWIND_DWARF scope {
            target_cmdline: "a*" exclude_pid: [1, 2] process_shard_count: 3
            additional_cmdline_count: 1 } } ring_buffer_pages: 4 target_cpu: 0"""),
    source('timebase { period: 1 tracepoint { name: "sched/sched_switch" filter: "a > 1" } } '
           'cpuid: "41" max_enqueued_footprint_kb: 9 target_installed_by: "x"')
    + source('timebase { poll_period_ms: 5 raw_event { pmu_name: "cpu" config2: 1 } }'),
    'data_sources { config { name: "linux.ftrace" } }' + source(
        "all_cpus: true sampling_frequency: 10 kernel_frames: f target_pid: 7"),
]
REQUESTS = [
    {"command": "list"}, {"command": "stop", "name": "a"},
    {"command": "start", "name": "a", "config": CONFIGS[0], "config_name": "a.cfg", "shard": 1,
     "pids": [7, 8], "duration_seconds": 1.5, "rotate_seconds": 2, "rotate_bytes": 4096},
    {"command": "start", "name": "b-1", "config": source(""), "cgroup": "absent"},
]
FOLDED = ["main;a;b 10\nmain;a 2\n# comment\nmain;f(int, char) 3\n",
          "\ufeffapp;[copy-ended];a_[k];b_[j] 1.5\r\napp;[libc.so.6];libz.so+0x10 2e3\r\n",
          "main;libc.so`read+0x12;f (a.py:3) 10 12\nmain;g_[i] 0 7\n",
          "a 1\nb 18446744073709551615\n"]
# Those of a PLT and of a signal frame, a loop, and arithmetic. Then three forms of EXIDX entries.
BYTE_CODES = ["7708 8000 3f 1a 3b 2a 33 24 22", "77a001 06", "35 31 1c 12 28 faff",
              "0e 0102030405060708 1107 1b 14 16 17 1d 9402 1f 19 21 1500 26",
              "b0b0a880", "08b1 0181 b0 01b2 c9", "00000000 84 9b 02 01 b0 d1 c7 01"]


def build(files, name, how):
    run(*how.split(), "-O2", "-fPIC", "-fomit-frame-pointer", "-nostdlib", "-fno-stack-protector",
        "-fuse-ld=lld", "-Wl,--build-id,-z,norelro", f"-ffile-prefix-map={PROGRAMS}=.",
        f"-ffile-prefix-map={files}=.", "-o", name, PROGRAMS / "specimen.c", cwd=files)
    return (files / name).read_bytes()


def elf_files(files):
    seeds = [build(files, f"named-{name}", how) for name, how in FOR_NAMING.items()]
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as apk:
        apk.writestr(zipfile.ZipInfo("a.dex"), "dex", zipfile.ZIP_DEFLATED)
        member = zipfile.ZipInfo("lib/a.so")
        padding = -(archive.tell() + 30 + len(member.filename) + 4) % 8
        member.extra = struct.pack("<HH", 0xd935, padding) + bytes(padding)
        apk.writestr(member, seeds[0])
    (files / "mini.xz").write_bytes(lzma.compress(seeds[4], preset=0))
    run("llvm-objcopy", "--strip-all", "named-dwarf-5", "mini", cwd=files)
    run("llvm-objcopy", "--add-section", ".gnu_debugdata=mini.xz", "mini", cwd=files)
    seeds.append((files / "mini").read_bytes())
    skeleton = build(files, "split", f"{X86_64} -shared -gdwarf-5 -gsplit-dwarf")
    run("llvm-dwp", "-o", "package", *files.glob("*.dwo"), cwd=files)
    return [*seeds, archive.getvalue(), skeleton, (files / "package").read_bytes()]


def jit_files():
    def entry(kind, time, body):
        return struct.pack("<IIQ", kind, 16 + len(body), time) + body

    return ["1000 20 first\n0x1010 0x2000 second one\r\n7f0000000000 fffff big\n1000 8 again\n",
            struct.pack("<6I2Q", 0x4a695444, 1, 40, 62, 0, 10, 0, 0)
            + entry(0, 5, struct.pack("<5Q", 0, 0x1000, 0x1000, 0x20, 1) + b"first\0\x90")
            + entry(2, 6, bytes(16))
            + entry(1, 7, struct.pack("<6Q", 0, 0, 0x1000, 0x1010, 0x20, 1)),
            fuzz_profiles.KALLSYMS]


def dumps(program):
    called = chunk(4, *map(number, [0, 2, program.start, 1, program.start + 64, 3]))
    whole = [(ROOT / "tests" / "data" / "version-1.reach").read_bytes(),
             dump(module_chunk(program.build_id, b"/x86_64"), run_chunk(2), called, run_chunk(1),
                  sampled_chunk(program.start, program.start + 100), called, chunk(9, b"later"))]
    return [one[:-8] for one in whole]


def make(directory):
    """The same seeds each time. Returns the directories of the inputs and of the files."""
    files, inputs = directory / "files", directory / "inputs"
    shutil.rmtree(directory, ignore_errors=True)
    for path, text in PMUS.items():
        (files / path).parent.mkdir(parents=True, exist_ok=True)
        (files / path).write_text(text + "\n")
    unwound = [build(files, name, how) for name, how in FOR_UNWINDING.items()]
    build(files, "x86_64-debug", FOR_UNWINDING["x86_64"] + " -g")
    programs = {name: fuzz_profiles.Program(files / name)
                for name in ("x86_64", "x86_64-debug", "aarch64")}
    seeds = {
        "recording": fuzz_profiles.recordings(programs["x86_64-debug"]),
        "perf": fuzz_profiles.perf_files(programs["x86_64-debug"], programs["aarch64"]),
        "folded": FOLDED,
        "config": CONFIGS + EVENTS,
        "reach": dumps(programs["x86_64"]),
        "jit": jit_files(),
        "expression": [bytes.fromhex(code) for code in BYTE_CODES],
        "unwind": unwound,
        "jvm": fuzz_jvm.seeds(files),
        "python": fuzz_python.seeds(files),
        "v8": fuzz_v8.seeds(files),
        "art": fuzz_art.seeds(files),
        "elf": elf_files(files),
        "daemon": [json.dumps({"version": 1, **request}) + "\n" for request in REQUESTS],
    }
    for target, contents in seeds.items():
        save(inputs / target, "made", contents)
    return inputs, files


def save(directory, prefix, contents):
    directory.mkdir(parents=True, exist_ok=True)
    for index, content in enumerate(contents):
        data = content.encode() if isinstance(content, str) else content
        (directory / f"{prefix}-{index}").write_bytes(data)


if __name__ == "__main__":
    inputs, files = make(Path(sys.argv[1]).absolute())
    for target, contents in fuzz_profiles.recorded(files).items():
        save(inputs / target, "recorded", contents)
