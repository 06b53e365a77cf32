"""A stand-in for an Android phone behind adb, in namespaces on this machine.

Its shell user has a PATH of its own, and reads sysctls that are plain files. The tools in
phone_files/ take and refuse what the platform's do.
"""

import contextlib
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from remote_support import loopback, script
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


@contextlib.contextmanager
def zygote(program, uid):
    """A phone on which the shell, as `uid`, can start an app that runs `program`.

    Yields the environment for --remote and the package, which no other process here is called.
    """
    need("bash", "nsenter")
    env = phone("am", "cmd", "run-as", "simpleperf")
    package = f"com.example.t{os.getpid()}"
    Path("phone/data", package).mkdir(parents=True)
    Path("phone/activity").write_text(f"{package}/.Main")
    os.mkfifo("phone/zygote")
    forks = ('exec 3<>phone/zygote; echo; while read -r name <&3; do '
             '(exec -a "$name" "$@") & echo $! >>phone/started; done')
    with subprocess.Popen(["unshare", "-U", f"--map-user={uid}", f"--map-group={uid}", "bash", "-c",
                           forks, "zygote", *program], stdout=subprocess.PIPE,
                          start_new_session=True) as process:
        try:
            process.stdout.readline()
            client = script("adb", f'for last; do :; done; exec nsenter -U -t {process.pid} '
                            '--preserve-credentials env PATH="$PHONE/bin" sh -c "$last"')
            yield {**env, "SONDE_ADB": str(client)}, package
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def start_process(name):
    Path("phone/zygote").write_text(f"{name}\n")


def started():
    """The pids of the zygote's children, in order."""
    path = Path("phone/started")
    return list(map(int, path.read_text().split())) if path.exists() else []


def settings():
    """Each sysctl, and each property that is set."""
    return {path.name: path.read_text().strip() for directory in ("properties", "sysctls")
            for path in Path("phone", directory).iterdir() if path.read_text().strip()}
