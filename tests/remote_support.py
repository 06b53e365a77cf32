"""Targets for --remote that need no guest, and runs in the background."""

import contextlib
import os
import platform
import subprocess
import time
from pathlib import Path

from support import SONDE, TIMEOUT

HERE = "ssh://here"


def script(path, text):
    path = Path(path).absolute()
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def loopback(before=""):
    """An environment whose ssh and adb run the command on this machine, and log their arguments.

    The agent is the Sonde under test, so sanitized runs cover its side too. `before` is shell text
    that each connection runs first.
    """
    agents = Path("agents", platform.machine()).absolute()
    agents.mkdir(parents=True)
    (agents / "sonde").symlink_to(SONDE)
    Path("far").mkdir()
    far = Path("far").absolute()
    client = script("client", f'echo "$*" >>{far.parent}/connections\ncd {far}\n{before}\n'
                              'for last; do :; done\nexec sh -c "$last"')
    return {**os.environ, "SONDE_SSH": str(client), "SONDE_ADB": str(client),
            "SONDE_AGENTS": str(agents.parent), "TMPDIR": str(far)}


def connections():
    log = Path("connections")
    return log.read_text().splitlines() if log.exists() else []


def wait_until(is_true, what):
    deadline = time.monotonic() + TIMEOUT
    while not is_true():
        assert time.monotonic() < deadline, f"still waiting for {what}"
        time.sleep(0.05)


@contextlib.contextmanager
def background(*arguments, env):
    """Sonde in a session of its own, with pipes for its output."""
    with subprocess.Popen([str(word) for word in (SONDE, *arguments)], env=env, text=True,
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                          start_new_session=True) as child:
        try:
            yield child
        finally:
            child.kill()


def wait_for_file(path, child):
    wait_until(lambda: Path(path).exists() or child.poll() is not None, path)
    assert child.poll() is None, child.stderr.read()


def finish(child, status=0):
    """Its standard error."""
    errors = child.communicate(timeout=TIMEOUT)[1]
    assert child.returncode == status, errors
    return errors


def snapshot(directory):
    """What shows whether any file under a directory was made, replaced or written."""
    return {path: (path.lstat().st_ino, path.lstat().st_ctime_ns)
            for path in Path(directory).rglob("*") if path.is_symlink() or not path.is_dir()}
