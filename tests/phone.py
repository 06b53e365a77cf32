"""A stand-in for an Android phone behind adb, in namespaces on this machine.

Its shell user has a PATH of its own, and reads sysctls that are plain files. The tools in
phone_files/ take and refuse what the platform's do.
"""

import os
import shutil
from pathlib import Path

import pytest
from remote_support import loopback
from support import ROOT, need, run

PHONE = "adb://phone"
UTILITIES = "sh cat chmod mkdir mv rm uname unshare id sleep".split()
SYSCTLS = {"perf_event_paranoid": "3", "kptr_restrict": "2", "perf_event_mlock_kb": "516"}


def phone(*tools, harden="1", **sysctls):
    """The environment for --remote. A tool such as `su.magisk` is installed as `su`."""
    need(*UTILITIES)
    if run("unshare", "-Urm", "unshare", "-U", "--map-user=2000", "true", status=None).returncode:
        pytest.skip("user namespaces are not allowed here")
    root = Path("phone").absolute()
    for directory in "bin", "properties", "sysctls":
        (root / directory).mkdir(parents=True)
    for name in UTILITIES:
        (root / "bin" / name).symlink_to(shutil.which(name))
    for name in "getprop", "setprop", *tools:
        (root / "bin" / Path(name).stem).symlink_to(ROOT / "tests/phone_files" / name)
    (root / "properties/security.perf_harden").write_text(harden)
    for name, value in {**SYSCTLS, **sysctls}.items():
        (root / "sysctls" / name).write_text(value)
        (root / "sysctls" / name).chmod(0o444)
    enter = (f"mount --bind {root}/sysctls /proc/sys/kernel && export PATH={root}/bin && "
             'exec unshare -U --map-user=2000 --map-group=2000 sh -c "$0"')
    env = loopback(f"for last; do :; done; exec unshare -Urm sh -c '{enter}' \"$last\"")
    return {**env, "PHONE": os.fspath(root)}


def settings():
    """Each sysctl, and each property that is set."""
    return {path.name: path.read_text().strip() for directory in ("properties", "sysctls")
            for path in Path("phone", directory).iterdir() if path.read_text().strip()}
