"""Seeds for the fuzz targets that read profiles: made up to hold every part, and recorded."""

import re
import struct

from perf_files import (CALLCHAIN, CONTEXT_DEFERRED, CONTEXT_KERNEL, CONTEXT_USER, EVENT_ID,
                        FINISHED_ROUND, KERNEL, READ, USER, USUAL, attr, comm, file_mode, mmap,
                        padded, pipe_mode, record, sample, string, trailer, words)
from support import PROGRAMS, SONDE, run
from test_reach_format import number

KERNEL_START = 0xffffffff81000000
KALLSYMS = (b"ffffffff81000000 T _text\nffffffff81000100 t schedule\nffffffff81000200 D data\n"
            b"ffffffffc0000000 t ext4_read\t[ext4]\nffffffffc0000100 W last\t[ext4]\n")
REGS_USER, STACK_USER = 1 << 12, 1 << 13
STACK = 0x7ff000
IN_WORDS = 0x40


class Program:
    """Where the code of a 64-bit static program is."""

    def __init__(self, path):
        text = run("llvm-readelf", "-ln", path).stdout
        self.path = f"/{path.name}"
        self.build_id = bytes.fromhex(re.search(r"Build ID: (\w+)", text)[1])
        code = re.search(r"LOAD +(\w+) (\w+) \w+ (\w+) \w+ R E", text)
        self.offset, self.start, self.size = (int(field, 16) for field in code.groups())


def plain_chunk(kind, payload=b""):
    """As fuzz/recording.c takes it."""
    return struct.pack("<BH", kind, len(payload)) + payload


def table(kind, *rows):
    """Values are as stored: twice an id, and twice a step up, stand for them."""
    return plain_chunk(kind | IN_WORDS, bytes([len(rows[0])]) + words(*sum(rows, ())))


def recordings(program):
    texts = ["cycles", "off-cpu", program.path, program.build_id.hex(), "[kernel.kallsyms]",
             "schedule", "\x01" + "0" * 15 + "7jit", "specimen", "arch", "x86_64", "start_ns",
             "1000", "start_wall_ns", "clock", "end_ns", "[vdso]", "_Z1fv", "cpus", "command"]
    at = {text: 2 * index for index, text in enumerate(texts, 1)}
    name, later = at["specimen"], 2_000_000
    segment = b"".join([
        plain_chunk(1), plain_chunk(3, "\0".join([*texts, ""]).encode()),
        table(4, (at["arch"], at["x86_64"]), (at["command"], name),
              *((at[key], at["1000"]) for key in (*texts[12:15], "start_ns", "cpus"))),
        table(5, (at["cycles"], 0, 0, 0, 0, 99, 0, 0, 0), (at["cycles"], 0, 1, 0, 0, 0, 1, 16, 1),
              (at["off-cpu"], 1, 3, 0, 0, 0, 1, 3, 2)),
        table(6, (at[program.path], at[program.build_id.hex()], 0, 1, 0, 62, 0, 0),
              (at["[kernel.kallsyms]"], 0, 0, 4, 0, 62, 0, KERNEL_START),
              (0, 0, 0, 3, 0, 0, 0, 0), (at["[vdso]"], 0, 5, 2, 1, 62, 1, 0)),
        table(7, (1, 0, 2 * program.start), (2, at["schedule"], 512), (3, at[texts[6]], 64),
              (4, at["_Z1fv"], 64)),
        table(8, (2, 20, 0), (2, 150, 1), (4, 4, 0), (6, 1, 1), (8, 0, 1)),
        table(9, (1, 4), (1, 4), (1, 2), (1, 6), (3, 8), (6, 10)),
        table(10, (20, 20, name, name), (0, 2, at["cycles"], name), (23, 25, 0, 0)),
        table(11, (name, name, 0, 0, 1), (name, at["clock"], later, 2 * later, 2)),
        table(12, (10, 2, 20, 0, 0, 0, 0, 0, 0, name),
              (10, 0, 0, 0, 1, program.start, program.size, program.offset, program.start, 0),
              (10, 1, 2, 10, 0, 0, 0, 0, 0, 0), (later, 3, 0, 0, 0, 0, 0, 0, 0, 0)),
        table(13, (later, 0, 5, 0), (2, 4, 1, 2)),
        table(17, (0, name, 2, 4096), (6, name, 1, later), (0, name, 9, 1)),
        table(14, *((later, 2000, 1 + 2 * (i % 4 == 3), 1 + i % 3, 2 * (i % 7), i % 2, i % 5,
                     i // 6, i) for i in range(8))),
        plain_chunk(15, b"\4\x7fELF"), plain_chunk(16, b"\7compiled late\0")])
    joined = [plain_chunk(0x9f), plain_chunk(0x7f), plain_chunk(1),
              plain_chunk(14, bytes([2, 0, 2, 4, 4, 19, 1, 0])), plain_chunk(2)]
    return [segment + plain_chunk(2), segment + b"".join(joined), heap_recording(program)]


def heap_recording(program):
    """Two processes allocate, free, unmap in part, exit and call exec, in two runs."""
    names = ["alloc", "live", "peak", "heap-free", "heap-exit", "heap-exec", "rss-anon", "rss-file"]
    texts = [*names, "block", "size", "specimen", program.path, program.build_id.hex(), "start_ns",
             "1000", "heap_attached"]
    at = {text: 2 * index for index, text in enumerate(texts, 1)}
    # The event, thread, block, size and period.
    steps = [("alloc", 1, 1, 100, 4146), ("alloc", 1, 2, 8192, 8192),
             ("rss-anon", 1, 0, 0, 1 << 20),
             ("alloc", 2, 1, 1 << 20, 1 << 20), ("heap-free", 1, 2, 0, 4096),
             ("rss-file", 2, 0, 0, 4096), ("heap-free", 1, 1, 0, 0), ("heap-exec", 2, 0, 0, 0),
             ("alloc", 2, 1, 5000, 7000), ("heap-exit", 1, 0, 0, 0)]
    fields, samples, former = [], [], 0
    for index, (event, thread, block, size, period) in enumerate(steps):
        fields += [(2 * bool(index), at["block"], 0, block), (0, at["size"], 2, size)]
        step, former = period - former, period
        samples.append((4000, 2 * step if step >= 0 else -2 * step - 1, at[event] // 2, thread,
                        2 * (1 + index % 3) * (event == "alloc")))
    one_run = table(12, (2, 4, 20)) + table(17, *fields) + table(14, *samples)
    return b"".join([
        plain_chunk(1), plain_chunk(3, "\0".join([*texts, ""]).encode()),
        table(4, (at["start_ns"], at["1000"]), (at["heap_attached"], at["1000"])),
        table(5, *((at[name], 1, 9, kind, 0, 0, 4096, 512 | 64 | 8)
                   for kind, name in enumerate(names, 1))),
        table(6, (at[program.path], at[program.build_id.hex()], 0, 1, 0, 62)),
        table(7, (1, 0, 2 * program.start), (1, at["specimen"], 64)),
        table(8, (2, 20, 1), (4, 4, 1)), table(9, (1, 2), (1, 4), (2, 2)),
        table(10, (20, 20, at["specimen"], at["specimen"]), (2, 2, at["size"], at["specimen"])),
        one_run, one_run, plain_chunk(2)])


def compressed(records):
    """Raw blocks, which mutations get into, of one zstd frame that straddles two records."""
    data = b"".join(records)
    frame = bytes.fromhex("28b52ffd0038") + (len(data) << 3).to_bytes(3, "little") + data
    half = len(frame) // 2
    return [record(81, frame[:half]), record(83, words(len(frame) - half) + frame[half:])]


def life_of(program):
    start = program.start
    mapping = (struct.pack("<ii", 10, 10) + words(start, program.size, program.offset)
               + struct.pack("<I20sII", len(program.build_id), program.build_id, 5, 2))
    return [
        mmap(0, "[kernel.kallsyms]_text", KERNEL_START, 0x10000, pid=-1, mode=KERNEL),
        comm(1, "specimen"),
        record(10, mapping + padded(program.path) + trailer(2), USER | 1 << 14),
        mmap(3, "//anon", 0x1000), mmap(3, "[vdso]", 0x7fff00000000),
        record(7, struct.pack("<4iQ", 11, 10, 11, 10, 4) + trailer(4)),
        sample(5, start + 20, start + 150, 0x1010), FINISHED_ROUND,
        sample(6, CONTEXT_KERNEL, KERNEL_START + 0x110, CONTEXT_DEFERRED, 99, mode=KERNEL),
        record(14, trailer(7), 1 << 13), record(14, trailer(8)),
        record(22, words(99, 2, CONTEXT_USER, start + 8) + trailer(9)),
        record(2, words(EVENT_ID, 3) + trailer(10)), record(5, words(0, 0, 0) + trailer(11)),
        record(13, words(2) + trailer(11)), sample(12, start + 40, pid=11), FINISHED_ROUND,
        record(4, struct.pack("<4iQ", 11, 10, 11, 10, 13) + trailer(13))]


def with_stack_copies(program, arch, mask, sp_index):
    """A group of two events. In perf's order, the pc follows the stack pointer."""
    leader = attr(fields=USUAL & ~CALLCHAIN | READ | REGS_USER | STACK_USER, read_format=12)
    leader = leader[:80] + words(mask, 128) + leader[96:]
    stack = words(*(program.start + 23 * i if i % 2 else STACK + 8 * i + 16 for i in range(16)))
    samples = []
    for i in range(2):
        registers = [STACK + 16] * bin(mask).count("1")
        registers[sp_index:sp_index + 2] = STACK, program.start + 20 + 120 * i
        samples.append(record(9, words(EVENT_ID, program.start, 10 << 32 | 10, 20 + i, 1000)
                              + words(2, 100 + i, EVENT_ID, 50 + i, EVENT_ID + 1)
                              + words(2, *registers, len(stack)) + stack + words(len(stack)), USER))
    return file_mode(life_of(program)[1:3] + samples, [leader, attr(config=1, period=0)],
                     {6: string(arch)})


def simpleperf_file(program):
    def sized(data):
        return struct.pack("<I", len(data)) + data

    def field(key, data):
        return number(key << 3 | 2) + number(len(data)) + data

    symbol = record(32771, words(0x10, 0x20, 1) + padded("carried"))
    meta = ["trace_offcpu", "true", "event_type_info", "cpu-clock,1,0\nsched:sched_switch,2,9",
            "record_stat", "kernelspace_lost_records=2", "simpleperf_version", "1", ""]
    features = {
        11: struct.pack("<I", 1) + string("simpleperf"),
        128: sized(b"/a.so\0" + struct.pack("<IQIQI", 2, 0, 1, 0, 64) + b"old\0" + words(0)),
        129: "\0".join(meta).encode(),
        132: sized(field(1, b"/a.dex") + b"\x10\3\x18\0" + field(6, b"\x08\0")
                   + field(4, b"\x08\0\x10\x40" + field(3, b"Main.run"))),
        134: mmap(0, "/a.so", 0x5000)}
    return file_mode(
        [record(32769, sized(KALLSYMS)), record(32770, words(2, 1, 0) + padded("/b.apk!/b.so")),
         record(32772, symbol[:16]), record(32772, symbol[16:]), record(32773),
         record(32774, words(1, 0, 70)), *life_of(program), mmap(14, "/a.dex", 0x6000),
         mmap(14, "/b.apk!/b.so", 0x7000), sample(15, 0x5008, 0x6008, 0x7018, event=EVENT_ID + 1),
         sample(16, 0x5008)], [attr(), attr(2, 9)], features)


def perf_files(program, for_aarch64):
    life = life_of(program)
    build_id = record(67, struct.pack("<i20sI", -1, program.build_id, len(program.build_id))
                      + padded(program.path), USER | 1 << 15)
    features = {2: build_id, 3: string("host"), 4: string("6.1"), 5: string("6.1"),
                6: string("x86_64"), 7: words(2), 11: struct.pack("<I", 1) + string("perf"),
                12: struct.pack("<IIQI", 1, 8, 0, 1) + string("cycles:u") + words(EVENT_ID),
                29: words(1 << 32 | 1, 10**18, 1)}
    described = [record(80, words(6) + string("x86_64")), build_id,
                 record(78, words(2, EVENT_ID) + padded("named")),
                 record(65, words(0) + padded("a")),
                 record(66, words(8)) + bytes(8), record(71, words(8)) + bytes(8)]
    return [file_mode(life, features=features), pipe_mode(described + life),
            file_mode(compressed(life)), simpleperf_file(program),
            with_stack_copies(program, "x86_64", 0xff01ff, 7),
            with_stack_copies(for_aarch64, "aarch64", 2**33 - 1, 31)]


def in_plain_chunks(data):
    at, plain = 16, b""
    while at < len(data):
        kind, _, size = struct.unpack_from("<HHI", data, at)
        stored = data[at + 16:at + 16 + size]
        payload = run("zstd", "-d", input=stored, text=False).stdout if stored else b""
        plain += plain_chunk(kind, payload) if len(payload) < 1 << 16 else b""
        at += 16 + size
    return plain


def recorded(files):
    """What Sonde and perf write here, by target. These differ from one time to the next."""
    program, output = files / "specimen", files / "recorded"
    run("gcc", "-O2", "-g", "-static", "-nostartfiles", "-Wl,-u,_exit", "-o", program,
        PROGRAMS / "specimen.c")

    def write(*command, target=(program,)):
        done = run(*command, "-o", output, "--", *target, status=None)
        if done.returncode:
            print(f"Doing without a seed: {done.stderr.strip()}")
        return [] if done.returncode else [output.read_bytes()]

    perf = ["perf", "record", "--no-buildid-cache", "--no-bpf-event", "-F", "200"]
    own = write(SONDE, "record", "-e", "cpu-clock:u")
    own += write(SONDE, "record", "--heap=256", target=("sh", "-c", "ls /; exec true"))
    return {"recording": own + [in_plain_chunks(data) for data in own],
            "perf": [*write(*perf, "-e", "cpu-clock:u", "--call-graph", "dwarf,512"),
                     *write(*perf, "-e", "{cpu-clock,page-faults}:Su", "-g", "-z")]}
