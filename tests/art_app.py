"""Building and recording programs/art_app.c, an app on a stand-in for ART."""

import lzma
import re
from contextlib import contextmanager
from pathlib import Path

import guest
from art_files import CACHE, METHOD_BYTES, jit_file
from attaching import EVERY_FAULT, finish, recorder, running, stopped
from support import need, read_samples, run

DEX = 0x20000000


def build(directory, cpu, *flags):
    """The app, with libart.so and base.odex beside it."""
    need("llvm-objcopy", "llvm-nm")
    directory.mkdir(exist_ok=True)
    guest.compile_for(cpu, directory / "libart.so", "-shared", "-fPIC", "-funwind-tables", *flags,
                      "art_runtime.c", "art_code.S")
    oat = guest.compile_for(cpu, directory / "base.odex", "-shared", "-nostdlib", "-DOAT",
                            "art_code.S")
    # As dex2oat leaves it: names and tables are in .gnu_debugdata alone.
    mini = directory / "mini"
    run("llvm-objcopy", "--only-keep-debug", oat, mini)
    Path(f"{mini}.xz").write_bytes(lzma.compress(mini.read_bytes(), preset=0))
    run("llvm-objcopy", "--strip-all", oat, directory / "bare.odex")
    run("llvm-objcopy", f"--add-section=.gnu_debugdata={mini}.xz", directory / "bare.odex", oat)
    return guest.compile_for(cpu, directory / "app", "-funwind-tables", "art_app.c",
                             f"-L{directory}", "-lart", "-Wl,-rpath,$ORIGIN")


def oat_steps(app):
    """The step that calls each function of its OAT file."""
    addresses = {name: int(address, 16) & ~1 for address, name in re.findall(
        r"(\w+) \w (\S+)", run("llvm-nm", app.parent / "mini").stdout)}
    return {name: f"oat:{address - addresses['oatdata']:x}" for name, address in addresses.items()}


def jit(place):
    return f"jit:{CACHE + place * METHOD_BYTES:x}"


def nterp(offset):
    return f"ExecuteNterpImpl:{DEX + offset:x}"


def add(number, methods, to="jit", **options):
    return f"{to} {number:x} {jit_file(methods, **options).hex()}"


def call(*steps):
    return " ".join(["run", *steps])


def tell(child, lines):
    child.stdin.write("".join(f"{line}\n" for line in [*lines, "sync"]))
    child.stdin.flush()
    assert child.stdout.readline(), child.stderr.read()


@contextmanager
def recorded(app, setup, *options, oat="base.odex"):
    """Yields the app, which outlives the recording, and the recorder, which has read its lists."""
    with running(app, app.parent / oat) as child:
        tell(child, setup)
        with recorder("-p", child.pid, *EVERY_FAULT, *options) as sonde:
            yield child, sonde
            sonde.terminate()
            finish(sonde)


def record_late(app, setup, script, *options, **keywords):
    """The recorder reads ART's lists before the script and after it, but not meanwhile."""
    with recorded(app, setup, *options, **keywords) as (child, sonde), stopped(sonde):
        tell(child, script)
    return touches()


def touches(*options, path="sonde.data"):
    """A sample for each `run`."""
    return [sample for sample in read_samples(path, *options)
            if sample["frames"][0]["symbol"] == "touch"]


def called(sample):
    """The frames between the app's `run` and `touch`, outermost first."""
    symbols = [frame["symbol"] for frame in sample["frames"]]
    return sample["frames"][1:symbols.index("run") if "run" in symbols else None][::-1]


def names(sample):
    return [frame["symbol"] for frame in called(sample)]
