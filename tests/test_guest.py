"""The static agents, and the harness that runs them in guests."""

import os
import platform
from pathlib import Path

import pytest

import guest
from support import run, sonde


@pytest.mark.parametrize("arch", ["x86_64", "aarch64", "arm"])
def test_agent_is_small_stripped_and_static(arch):
    guest.need("aarch64")
    listing = run("readelf", "-lSW", guest.agent(arch)).stdout
    assert " .text " in listing
    assert "INTERP" not in listing and "DYNAMIC" not in listing and ".symtab" not in listing
    assert guest.agent(arch).stat().st_size <= 4_000_000


def test_an_agent_says_that_it_has_no_signal_engine():
    guest.need(platform.machine())
    said = run(guest.agent(platform.machine()), "record", "--engine", "signal", "touch", "ran",
               status=1).stderr
    assert "a static agent lacks libsonde-sampler.so" in said and "--prepare" in said
    assert not os.listdir()


def test_script_takes_files_and_gives_back_files_output_and_status():
    noise = Path("noise")
    noise.write_bytes(os.urandom(100_000))
    done = guest.run("sonde --version; nproc; su user -c 'id -u' >&2; cp noise /out; exit 7",
                     files=[noise], cpus=3, kernel=["maxcpus=2"], status=7)
    assert done.stdout == sonde("--version").stdout + "2\n"
    assert done.stderr == "1000\n"
    assert (done.out / "noise").read_bytes() == noise.read_bytes()
