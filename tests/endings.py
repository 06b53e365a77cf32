"""What is said and left when Sonde ends."""

from pathlib import Path

# A child, an orphan in a session of its own, and one that ignores every polite signal.
FAMILY = """
sleep 300 & echo $! >> pids
(setsid sleep 300 & echo $! >> pids)
(trap '' INT TERM HUP; exec sleep 300) & echo $! >> pids
echo $$ >> pids
exec "$0" chain 300
"""


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")")[-1].split()[0] != "Z"
    except OSError:
        return False


def assert_family_is_gone():
    pids = Path("pids").read_text().split()
    assert len(pids) == 4 and not any(is_running(pid) for pid in pids)


def assert_one_line(done, cause):
    assert len(done.stderr.splitlines()) == 1 and cause in done.stderr
