"""What test_python.py records: python_scenes.py LIBRARY SCENE [ARGUMENT...].

The function NAME calls the library's work_of_NAME, and no other does.
"""

import ctypes
import os
import sys
import time

library = ctypes.CDLL(sys.argv[1])


def for_seconds(seconds):
    end = time.thread_time() + float(seconds)
    while time.thread_time() < end:
        yield


def left():
    library.work_of_left(100)


def right():
    library.work_of_right(100)


def relay(work):
    work(100)


def far_left():
    relay(library.work_of_far_left)


def far_right():
    relay(library.work_of_far_right)


class Sides:
    def take_turns(self):
        for _ in range(5):
            left()
            right()
            far_left()
            far_right()


def turns(seconds):
    for _ in for_seconds(seconds):
        Sides().take_turns()


def count(limit):
    while limit:
        limit -= 1


def most():
    count(3000)


def least():
    count(1000)


def repeat(seconds, rounds, *steps):
    """A thread that often reads its CPU clock is preempted just there, and so seen nowhere else."""
    for _ in for_seconds(seconds):
        for _ in range(rounds):
            for step in steps:
                step()


def long_turns(seconds):
    repeat(seconds, 15, Sides().take_turns)


def attached(for_turns, for_shares):
    print("ready", flush=True)
    sys.stdin.readline()
    long_turns(for_turns)
    repeat(for_shares, 300, most, least)
    print("done", flush=True)
    sys.stdin.readline()


def in_thread():
    for _ in for_seconds(0.04):
        library.work_of_in_thread(500)


def in_generator():
    for _ in for_seconds(0.04):
        yield library.work_of_in_generator(500)


def delegate():
    yield from in_generator()


async def in_coroutine():
    import asyncio
    for _ in for_seconds(0.04):
        library.work_of_in_coroutine(500)
        await asyncio.sleep(0)


async def task():
    await in_coroutine()


def in_fork():
    for _ in for_seconds(0.04):
        library.work_of_in_fork(500)


def in_pool():
    for _ in for_seconds(0.04):
        library.work_of_in_pool(500)


def in_subprocess():
    for _ in for_seconds(0.04):
        library.work_of_in_subprocess(500)


def family():
    import asyncio
    import multiprocessing
    import subprocess
    import threading
    thread = threading.Thread(target=in_thread)
    thread.start()
    list(delegate())
    thread.join()
    asyncio.run(task())
    if not os.fork():
        in_fork()
        os._exit(0)
    os.wait()
    process = multiprocessing.get_context("spawn").Process(target=in_pool)
    process.start()
    process.join()
    subprocess.run([sys.executable, "-I", __file__, sys.argv[1], "in_subprocess"], env={},
                   check=True)


def made():
    """Each function is freed before the next is made, which gets the same addresses."""
    for number, _ in enumerate(for_seconds(0.1)):
        side = ("left", "right")[number % 2]
        space = {"work": getattr(library, f"work_of_{side}")}
        exec(compile(f"def {side[0]}_ĉu_名(): work(300)", "made", "exec"), space)
        space.pop(f"{side[0]}_ĉu_名")()


def descend(depth):
    return descend(depth - 1) if depth else turns(0.05)


def deep(depth):
    sys.setrecursionlimit(10000)
    descend(int(depth))


def nap():
    time.sleep(0.04)


def naps():
    for _ in range(10):
        turns(0.01)
        nap()


def zeros_left(file):
    os.read(file, 1 << 18)


def zeros_right(file):
    os.pread(file, 1 << 18, 0)


def in_kernel():
    file = os.open("/dev/zero", os.O_RDONLY)
    for _ in for_seconds(0.2):
        for _ in range(1000):
            zeros_left(file)
            zeros_right(file)


def faults():
    library.fill_by_turns(ctypes.c_long(20))
    print("done", flush=True)
    sys.stdin.readline()


def after_a_rest(change):
    """It goes on when it has a line of input, and until the end of that."""
    import select
    import subprocess
    turns(0.25)
    print("ready", flush=True)
    sys.stdin.readline()
    if change == "reset":
        library.reset_sigurg()
    while not select.select([sys.stdin], [], [], 0.1)[0]:
        if change == "reset":
            in_thread()
        else:
            subprocess.run(["sh", "-c", "i=0; while [ $i -lt 5000 ]; do i=$((i+1)); done"])


def descend_natively(depth):
    return list(map(descend_natively, [depth - 1])) if depth else turns(0.03)


def sandboxed(way, name):
    """Only the filter that forbids little lets it start threads and programs."""
    import subprocess
    import threading
    libc = ctypes.CDLL("libc.so.6")
    program = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.in_dll(library, name)))
    set_no_new_privs, set_seccomp, mode_filter = 38, 22, 2
    libc.prctl(set_no_new_privs, *map(ctypes.c_long, [1, 0, 0, 0]))
    install = {"prctl": lambda: libc.prctl(set_seccomp, ctypes.c_long(mode_filter), program),
               "syscall": lambda: libc.syscall(317, 1, 0, program),
               "instruction": lambda: library.install_without_libc(program)}[way]
    assert install() == 0
    turns(0.05)
    if name == "without_tracing":
        descend_natively(200)
        thread = threading.Thread(target=in_thread)
        thread.start()
        thread.join()
        if not os.fork():
            os._exit(0)
        assert os.wait()[1] == 0
        subprocess.run([sys.executable, "-Sc", ""], check=True)
    os.write(1, b"alive")
    os._exit(0)


def habits(*children):
    """Prints what a sampler could change."""
    import signal
    import subprocess
    print(sorted(os.environ.items()), os.listdir("/proc/self/fd"), signal.getsignal(signal.SIGURG))
    print("interrupted", library.count_interruptions(2000), flush=True)
    for child in children:
        subprocess.run([child], check=True)
    print(os.system("echo \"it's $0\" '$1'; env | sort; exit 3"), flush=True)
    urgent = []
    signal.signal(signal.SIGURG, lambda *_: urgent.append(1))
    turns(0.03)
    os.kill(os.getpid(), signal.SIGURG)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGURG])
    turns(0.03)
    print(urgent, signal.sigpending())
    os.closerange(3, 1024)
    library.reset_sigurg()
    in_thread()
    in_thread()


if __name__ == "__main__":
    globals()[sys.argv[2]](*sys.argv[3:])
