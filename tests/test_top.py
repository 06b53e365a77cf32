"""`sonde top`, in a tmux of its own."""

import os
import re
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

import guest
from support import SONDE, TIMEOUT, compile_program, need, run, sonde

FOREVER = 10 * TIMEOUT * 1000


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("top") / "hot_spot", "hot_spot.c")


@pytest.fixture
def target(program):
    with subprocess.Popen([program, str(FOREVER)]) as child:
        yield child
        child.kill()


class Terminal:
    def __init__(self, socket):
        self.socket = socket

    def __call__(self, *words, **options):
        return run("tmux", "-u", "-f", "/dev/null", "-S", self.socket, *words, **options).stdout

    def start(self, arguments):
        Path("script").write_text(
            "echo earlier text; stty -g >before; trap : INT QUIT; ulimit -c 0\n"
            f"sh -c 'echo $$ >pid; exec \"$@\"' sh {SONDE} top -d 0.1 {arguments}\n"
            "status=$?; stty -g >after; echo \"status $status\"; read line\n")
        self("new-session", "-d", "-x", 100, "-y", 24, "sh", "script")

    def wait_for(self, pattern):
        deadline = time.monotonic() + TIMEOUT
        while not (found := re.search(pattern, screen := self("capture-pane", "-p"))):
            assert time.monotonic() < deadline, screen
            time.sleep(0.05)
        return found

    def assert_restored(self, status):
        self.wait_for(f"status {status}\n")
        # A last table can push it off the screen.
        assert "earlier text" in self("capture-pane", "-p", "-S", "-")
        assert Path("before").read_text() == Path("after").read_text()
        assert self("display", "-p", "#{alternate_on} #{cursor_flag}") == "0 1\n"


@pytest.fixture
def terminal():
    need("tmux")
    # The path of a socket must be short.
    with tempfile.TemporaryDirectory() as directory:
        tmux = Terminal(f"{directory}/socket")
        yield tmux
        tmux("kill-server", status=None)


def test_callers_resize_and_quit(terminal, target):
    terminal.start(f"-p {target.pid}")
    terminal.wait_for(r"Function\n *\d\d+\.\d\d% .* hot_spot\n")
    terminal("send-keys", "Enter")
    terminal.wait_for(r"Callers of hot_spot\n.*\n +[678]\d\..* heavy_caller\n.* light_caller\n")
    terminal("send-keys", "Down", "Enter")
    terminal.wait_for(r"Callers of light_caller\n.*\n.*100\.00% .* main\n")
    terminal("send-keys", "Left", "Left", "s")
    terminal.wait_for("Functions, by total")

    for columns, rows in (2, 1), (30, 6), (120, 40):
        terminal("resize-window", "-x", columns, "-y", rows)
        if rows > 1:
            terminal.wait_for(rf"\A(.*\n){{{rows - 1}}}Enter callers.*\n\Z")
    terminal("send-keys", "q")
    terminal.assert_restored(0)
    assert target.poll() is None


def test_search_annotate_and_help(terminal, target):
    need("objdump")
    terminal.start(f"-p {target.pid}")
    terminal.wait_for("light_caller")
    terminal("send-keys", "/", "HEAVq", "BSpace", "Enter")
    terminal.wait_for(r"Functions with 'HEAV'.*\n.*\n.* heavy_caller\n+Enter callers")
    terminal("send-keys", "a")
    terminal.wait_for(r"(?s)\Aheavy_caller in .*Instructions.*%[^\n]*<hot_spot>")
    terminal("send-keys", "Left", "Left", "?")
    terminal.wait_for("forget all samples")
    terminal("send-keys", "Left")
    terminal.wait_for(r"(?s)Functions, by self.*light_caller")
    terminal("send-keys", "q")
    terminal.assert_restored(0)


def test_follows_a_change_after_a_reset_and_shows_names_as_text(terminal, target):
    terminal.start(f"--half-life 0.05 -p {target.pid}")
    terminal.wait_for("heavy_caller")
    terminal("send-keys", "z")
    target.send_signal(signal.SIGUSR1)
    terminal.wait_for(r"(?s)\A(?!.*heavy_caller).*Function\n[^\n]* new_spot.\[2J\n.* main\n")
    target.kill()
    terminal.assert_restored(0)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signals_restore_the_terminal(terminal, program, number):
    terminal.start(f"sh -c 'echo noise; echo noise >&2; read key; exec {program} {FOREVER}'")
    assert "noise" not in terminal.wait_for("heavy_caller").string
    os.kill(int(Path("pid").read_text()), number)
    terminal.assert_restored(0)


def test_a_fatal_signal_restores_the_terminal(terminal, target):
    terminal.start(f"-p {target.pid}")
    terminal.wait_for("heavy_caller")
    os.kill(int(Path("pid").read_text()), signal.SIGQUIT)
    terminal.assert_restored(131)


def test_without_a_terminal_it_prints_tables(program):
    done = sonde("top", "-d", 0.05, "-E", 2, "sh", "-c", f"{program} 300; exit 5", status=5)
    tables = done.stdout.strip().split("\n\n")
    assert len(tables) > 1 and "\033" not in done.stdout and not os.listdir()
    assert re.search(r"Function\n.*% +hot_spot +hot_spot\n.*$", tables[-1])


def test_binaries_that_have_come_and_gone_are_dropped():
    marker = bytes(range(100, 116))
    Path("empty.c").write_text("int main(void) { return 0; }")
    model = compile_program("model", Path("empty.c").absolute(), f"-Wl,--build-id=0x{marker.hex()}")
    for number in range(501):
        Path(f"passing-{number:03}").write_bytes(model.read_bytes().replace(marker, os.urandom(16)))
        os.chmod(f"passing-{number:03}", 0o755)
    # After each hundred, the script waits for two more tables, and counts what Sonde has mapped.
    script = """for name in passing-*; do ./$name; case $name in *[1-9]00)
            tables=$(grep -c Self tables)
            until [ $(grep -c Self tables) -gt $((tables + 1)) ]; do sleep 0.05; done
            grep -c passing- /proc/$PPID/maps >&2;; esac; done; true"""
    with open("tables", "w") as tables:
        done = sonde("top", "-d", 0.05, "-e", "page-faults:u", "-c", 10, "--call-graph", "none",
                     "sh", "-c", script, capture_output=False, stdout=tables,
                     stderr=subprocess.PIPE)
    counts = [int(line) for line in done.stderr.splitlines() if line.isdigit()]
    assert len(counts) == 5 and any(after < before for before, after in zip(counts, counts[1:]))


def test_static_build_says_what_it_lacks(terminal):
    guest.need("x86_64")
    terminal("new-session", "-d", "sh", "-c", f"{guest.agent('x86_64')} top true; read line")
    terminal.wait_for("static build has no full-screen view: use --stdio")
