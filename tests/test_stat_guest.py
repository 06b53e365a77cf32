"""Counting and refusals in an arm64 guest, which has a PMU and whose settings may be changed."""

import json

import pytest

import guest

SCRIPT = r"""
keep() { name=$1; shift; "$@" >"/out/$name" 2>&1; }
as_user() { keep "$1" su user -c "$2"; }
# Run a command, do as it advises, and run it again.
follow() {
    as_user "$1" "$2"
    $(grep -o 'sysctl kernel.perf_event_paranoid=[0-9]' "/out/$1" | head -n 1) >"/out/$1.set"
    as_user "$1.after" "$2 && echo succeeded"
}
many=cycles$(for i in $(seq 13); do printf ,cycles; done)
spin='i=0; while [ $i -lt 4000 ]; do i=$((i + 1)); done'

keep list sonde list --json
keep multiplexed sonde stat --json -e "task-clock,cycles:D,$many" sh -c "$spin"
keep multiplexed_by_cpu sonde stat --json --per-cpu -e "cycles:D,$many" \
    sh -c "taskset 1 sh -c '$spin'; taskset 2 sh -c '$spin'"
keep large_group sonde stat -e "{$many}" true
sonde stat --json -o /out/threads --per-thread -e faults,cpu_cycles \
    sh -c './toucher 1000 2000 >/dev/null; true' 2>/out/threads_said

online=/sys/devices/system/cpu/cpu1/online
touch_pages='taskset 2 ./toucher 3000 >/dev/null'
sonde stat --json -o /out/hotplug -a --per-cpu -e faults \
    sh -c "$touch_pages; echo 0 >$online; echo 1 >$online; sleep 1; $touch_pages" 2>/out/gap

as_user level_3 'sonde stat true'
mkdir -p /system/bin && touch /system/bin/setprop
as_user android 'sonde stat true'
rm -r /system
follow level_3_all 'sonde stat -a true'
sysctl -q kernel.perf_event_paranoid=3
follow level_3_record_all 'sonde record -q -a -o /tmp/all true'
sysctl -q kernel.perf_event_paranoid=3
follow level_3_own 'sonde stat -e faults true'
follow switches 'sonde stat -e cs true'
sysctl -q kernel.perf_event_paranoid=2
follow kernel_only 'sonde record -e cs -c 1 -o /tmp/cs usleep 1000'
sysctl -q kernel.perf_event_paranoid=2
follow kernel_time 'sonde record -e cpu-clock -F 99 -o /tmp/dd dd if=/dev/zero of=/dev/null \
    bs=1M count=100'
sysctl -q kernel.perf_event_paranoid=2
as_user level_2 'sonde stat --json -e faults true'
as_user level_2_kernel 'sonde stat -e faults:k true'
as_user level_2_all 'sonde stat -a true'
as_user other_user 'sonde stat -p 1 true'
sysctl -q kernel.perf_event_mlock_kb=8
sysctl kernel >/tmp/before
as_user doctor 'ulimit -l 0; sonde doctor --json'
sysctl kernel | diff /tmp/before - | grep '^[-+]kernel.\(perf\|kptr\)' >/out/changed
sysctl -q kernel.perf_event_paranoid=1
as_user doctor_level_1 'sonde doctor --json'
sysctl -q kernel.kptr_restrict=2
keep record_hidden sonde record -o /tmp/data true
umount /sys/kernel/tracing
keep doctor_root sonde doctor --json
"""


def counters(out, name):
    return json.loads((out / name).read_text())["counters"]


def obstacles(out, name):
    return {check["name"]: f"{check['obstacle']}; {check['remedy']}"
            for check in json.loads((out / name).read_text())["checks"] if not check["ok"]}


def check_list(out):
    events = {event["name"]: event for event in json.loads((out / "list").read_text())["events"]}
    assert events["cycles"]["can_sample"] and "sched:sched_switch" in events
    assert any(name.endswith("/cpu_cycles/") for name in events)
    assert "LLC-loads" not in events


def check_scaled(rows):
    """A pinned event has its counter all the time, and so knows what the others estimate."""
    pinned, *shared = rows
    assert pinned["running_ns"] > 0.95 * pinned["enabled_ns"]
    assert sum(row["running_ns"] for row in shared) < 0.6 * sum(row["enabled_ns"] for row in shared)
    mean = sum(row["value"] for row in shared) / len(shared)
    assert mean == pytest.approx(pinned["value"], rel=0.15)


def check_counts(out):
    check_scaled(counters(out, "multiplexed")[1:])
    for cpu in 0, 1:
        check_scaled([row for row in counters(out, "multiplexed_by_cpu") if row["cpu"] == cpu])
    assert "smaller group" in (out / "large_group").read_text()
    faults = [row["value"] for row in counters(out, "threads") if row["event"] == "faults"]
    is_split = "does not report" not in (out / "threads_said").read_text()
    assert len(faults) == (4 if is_split else 1) and 3000 <= sum(faults) < 3400
    assert 6000 <= counters(out, "hotplug")[1]["value"] < 7000
    assert "CPU 1 was offline" in (out / "gap").read_text()


def check_refusals(out):
    for name, words in {
        "level_3": "is 3; run 'sysctl kernel.perf_event_paranoid=2'",
        "android": "setprop security.perf_harden 0",
        "level_2_kernel": "is 2; run 'sysctl kernel.perf_event_paranoid=1'",
        "level_2_all": "is 2; run 'sysctl kernel.perf_event_paranoid=0'",
        "other_user": "ptrace permission",
    }.items():
        (line,) = (out / name).read_text().splitlines()
        assert words in line
    assert "no names: kernel.kptr_restrict is 2" in (out / "record_hidden").read_text()
    assert counters(out, "level_2")[0]["event"] == "faults:u"


def check_remedies(out):
    for name, words, level in [
        ("level_3_all", "level 2 is enough", 0), ("level_3_record_all", "level 2 is enough", 0),
        ("level_3_own", "is 3", 2), ("kernel_only", "only fires in the kernel", 1),
        ("kernel_time", "% kernel_time", 1), ("switches", "<not supported>", 1),
    ]:
        before, after = ((out / (name + end)).read_text() for end in ("", ".after"))
        assert words in before and (out / f"{name}.set").read_text().split()[-1] == str(level)
        assert words not in after and "paranoid" not in after and "succeeded" in after, name


def check_doctor(out):
    found = obstacles(out, "doctor")
    assert "own_processes" not in found and "hardware_events" not in found
    assert "ulimit -l" in found["locked_memory"]
    assert "perf_event_paranoid=1" in found["kernel_names"]
    assert (out / "changed").read_text() == ""
    assert not {"kernel", "kernel_names"} & set(obstacles(out, "doctor_level_1"))
    found = obstacles(out, "doctor_root")
    assert "kptr_restrict=1" in found["kernel_names"] and "mount -t tracefs" in found["tracepoints"]
    assert "system_wide" not in found


def test_one_boot():
    guest.need("aarch64")
    toucher = guest.compile_for("aarch64", "toucher", "-static", "stat_toucher.c")
    out = guest.run(SCRIPT, "aarch64", files=[toucher], cpus=2).out
    for check in check_list, check_counts, check_refusals, check_remedies, check_doctor:
        check(out)
