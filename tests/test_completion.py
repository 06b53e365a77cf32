"""Completion: what Sonde answers, and what Tab then does in bash and zsh."""

import os
import pty
import re
import select
import subprocess
from pathlib import Path

import pytest

from support import ROOT, SONDE, TIMEOUT, commands, need, sonde, sonde_json

BASH_COMPLETION = Path("/usr/share/bash-completion/bash_completion")

# Ctrl-T adds the line to a file, and clears it.
BASHRC = f"""
. {BASH_COMPLETION}
. {ROOT}/packaging/sonde.bash
bind -x '"\\C-t": echo "$READLINE_LINE" >>lines; READLINE_LINE='
complete -W --own-flag inner-program
PS1=ready:
"""
ZSHRC = """
fpath=($PWD/functions $fpath)
autoload -U compinit && compinit -u -D
bindkey -e
note() { print -r -- "$BUFFER" >>lines; BUFFER= }
zle -N note && bindkey '^T' note
_inner() { compadd -- --own-flag }
compdef _inner inner-program
PS1=ready:
"""

# Tab is pressed at the bar, and adds what follows it.
LINES = [
    "sonde ann|otate",
    "sonde help exp|ort",
    "sonde reach ord|er",
    "sonde reach order --format g|old",
    "sonde record --off|-cpu",
    "sonde record --remote-t|imeout",
    "sonde record --engine s|ignal",
    "sonde record --call-graph=dw|arf",
    "sonde record -qk boot|time",
    "sonde record --remote ss|h://",
    "sonde record -e page-faults,task-c|lock",
    "sonde stat -e page-faults:u,task-c|lock",
    "sonde export --format spe|edscope",
    "sonde export -fpp|rof",
    "sonde report --sort=comm,sy|mbol",
    "sonde report -i prof|ile.data",
    "sonde report --input=prof|ile.data",
    "sonde report --symfs pro|ject/",
    "sonde diff profile.data two|\\ words.data",
    "sonde annotate prof|",
    "sonde report --limit prof|",
    "sonde session sta|rt",
    "sonde list hw trace|point",
    "sonde record -- inner-pro|gram",
    "sonde stat -r 3 inner-pro|gram",
    "sonde record --call-graph=fp -e a:b -- inner-program --o|wn-flag",
    "sonde reach record -o x inner-program --o|wn-flag",
    "sonde nonsense --j|",
]


def offered(*words):
    kind, *lines = sonde("complete", *words).stdout.splitlines()
    assert kind.startswith("words ")
    return [line.split("\t")[0] for line in lines]


def type_into(shell, keys):
    """Type at the prompt of a shell on a terminal, until it exits."""
    env = {"PATH": f"{Path.cwd()}/bin:/usr/bin:/bin", "HOME": str(Path.cwd()), "TERM": "xterm",
           "ASAN_OPTIONS": os.environ["ASAN_OPTIONS"]}
    terminal, its_side = pty.openpty()
    with subprocess.Popen(["setsid", "-c", *shell], stdin=its_side, stdout=its_side,
                          stderr=its_side, env=env) as child:
        os.close(its_side)
        shown = b""
        try:
            while select.select([terminal], [], [], TIMEOUT)[0]:
                shown += os.read(terminal, 4096)
                if keys and b"ready:" in shown:
                    keys = keys[os.write(terminal, keys):]
        except OSError:
            pass
        child.kill()
    os.close(terminal)
    return shown.decode(errors="replace")


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_tab_in_a_shell(shell):
    need(shell)
    if shell == "bash" and not BASH_COMPLETION.exists():
        pytest.skip("bash-completion is not installed")
    for directory in "bin", "functions", "project":
        os.mkdir(directory)
    for file in "profile.data", "two words.data":
        Path(file).touch()
    Path("bin/sonde").symlink_to(SONDE)
    Path("bin/inner-program").touch(0o755)
    Path("functions/_sonde").symlink_to(ROOT / "packaging/sonde.zsh")
    Path(".bashrc").write_text(BASHRC)
    Path(".zshrc").write_text(ZSHRC)
    keys = "".join(line.split("|")[0] + "\t\x14" for line in LINES) + "exit\n"
    shown = type_into([shell, "-i"] + ["-d"] * (shell == "zsh"), keys.encode())
    lines = [line.rstrip(" /") for line in Path("lines").read_text().splitlines()]
    assert lines == [line.replace("|", "").rstrip("/") for line in LINES], shown


def test_every_option_in_the_help_is_offered():
    for command in commands():
        listing = sonde(*command, "--help").stdout
        in_help = re.findall(r"^  (?:(-\w),|   ) (--[\w-]+)", listing, re.M)
        if in_help:
            wanted = {form for forms in in_help for form in forms if form} | {"--help"}
            assert set(offered(*command, "-")) == wanted


def test_values_come_from_the_parsers_and_the_machine():
    assert sorted(offered("export", "--format", "")) == [
        "bolt", "firefox", "folded", "html", "llvm-sample", "otlp", "perf", "perfetto", "pprof",
        "speedscope", "svg"]
    assert offered("record", "--engine", "") == ["auto", "perf", "signal"]
    assert offered("push", "--to", "") == ["clickhouse://", "pyroscope://", "otlp://"]
    assert str(os.getpid()) in offered("record", "-p", "1,")
    assert offered("stat", "-e", "") == [event["name"] for event in sonde_json("list")["events"]]


def test_completing_runs_nothing():
    for words in (["record", "-o", "made", "--", "touch", "ran", ""], ["agent", ""], ["--", "-"],
                  ["daemon", "--socket", "made", "--dir", "made", ""], ["reach", "--help", ""]):
        assert re.fullmatch(r"(\w+ \d+\n)(.*\t.*\n)*", sonde("complete", *words).stdout)
    assert not os.listdir()
