"""What the end-to-end tests share: running Sonde, and building programs for it to watch."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / os.environ.get("SONDE_BUILD", "build")
SONDE = BUILD / "sonde"
PROGRAMS = ROOT / "tests" / "programs"
WORKLOADS = ROOT / "bench" / "workloads"
CORPUS = ROOT.parent / "shared" / "corpus"
IS_ROOT = os.geteuid() == 0
SANITIZED = "SONDE_SANITIZED" in os.environ
# Only a hang takes this long.
TIMEOUT = 180


def run(*command, status=0, **options):
    """Run a command and check its exit status, unless `status` is None."""
    options = {"capture_output": True, "text": True, "timeout": TIMEOUT, **options}
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    done = subprocess.run([str(word) for word in command], **options)
    assert status is None or done.returncode == status, f"{command}: {done.stderr}"
    return done


def sonde(*arguments, **options):
    return run(SONDE, *arguments, **options)


def sonde_json(*arguments, **options):
    return json.loads(sonde(*arguments, "--json", **options).stdout)


def read_samples(path, *options):
    lines = sonde("script", "--json", "-i", path, *options).stdout.splitlines()
    return [json.loads(line) for line in lines]


def user_symbols(sample):
    """The names of a sample's user frames, leaf first, without inlined ones."""
    return [frame["symbol"] for frame in sample["frames"]
            if not frame["kernel"] and not frame["inlined"]]


def need(*tools):
    for tool in tools:
        if not shutil.which(tool):
            pytest.skip(f"{tool} is not installed")


def need_own_mounts():
    need("unshare")
    if not IS_ROOT or run("unshare", "-m", "true", status=None).returncode:
        pytest.skip("mounting in a namespace of one's own takes root")


def with_tracefs(*command, mounted=True, **options):
    """Run a command for which tracefs is mounted, or is not, whatever the machine has."""
    need_own_mounts()
    mount = "mount -t tracefs none /sys/kernel/tracing;" if mounted else ""
    return run("unshare", "-m", "sh", "-c", f'umount -a -l -t tracefs,debugfs; {mount} exec "$@"',
               "-", *command, **options)


def compile_program(output, *arguments, compiler="gcc"):
    """Build as programs ship: optimised, without frame pointers. Sources are in programs/."""
    need(compiler)
    output = Path(output).absolute()
    run(compiler, "-O2", "-fomit-frame-pointer", "-D_GNU_SOURCE", "-pthread", "-o", output,
        *arguments, cwd=PROGRAMS)
    return output


def commands(*parent):
    """Every command that the help leads to, as a tuple of words: (), ("reach",), ("reach", ...)."""
    yield parent
    for name in re.findall(r"^  ([a-z]+)  ", sonde(*parent, "--help").stdout, re.M):
        yield from commands(*parent, name)
