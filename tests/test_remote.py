"""--remote from this host to an arm64 guest, over a real sshd and a real adbd."""

import contextlib
import json
import os
import pty
import select
import shutil
import signal
from pathlib import Path

import guest
import pytest
from configs import STACKS, config
from heap_support import MB, own_bytes, record_heap, serving
from recording import callers, with_leaf
from remote_support import background, finish, script, snapshot, wait_for_file, wait_until
from support import SONDE, TIMEOUT, read_samples, run, sonde, sonde_json

SYSCTLS = "cat /proc/sys/kernel/perf_event_paranoid /proc/sys/kernel/kptr_restrict"
STRICT = "3\n2\n"
# Under emulation, samples are costly and the kernel's symbols take seconds to read.
GENTLY = ("-e", "cpu-clock:u", "-F", "200")
APP = "com.example.game"
over_both = pytest.mark.parametrize("transport", ["ssh", "adb"])


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Unstripped programs, and in stripped/ the ones that the guest has."""
    guest.need("aarch64")
    directory = tmp_path_factory.mktemp("built")
    (directory / "stripped").mkdir()
    for name, arch, flags, keep in [("scenes64", "aarch64", [], []),
                                    ("scenes32", "arm", ["-g"], ["--keep-section=.debug_frame"]),
                                    ("scenes32-exidx", "arm", ["-funwind-tables"], [])]:
        guest.compile_for(arch, directory / name, "scenes.c", *flags)
        run(f"{guest.TRIPLETS[arch]}-strip", *keep, "-o", directory / "stripped" / name,
            directory / name)
    guest.compile_for("aarch64", directory / "stripped/android_tools", "android_tools.c")
    guest.compile_for("aarch64", directory / "stripped/allocations", "allocations.c")
    return directory


@pytest.fixture(scope="module")
def target(built):
    with guest.serve(files=list((built / "stripped").iterdir())) as serving:
        serving.shell("echo 2 >/proc/sys/kernel/kptr_restrict")
        yield serving


def url_of(target, transport):
    return target.ssh_url if transport == "ssh" else target.adb_url


def ours(target):
    """The command lines of the agents and workloads there."""
    lines = target.shell("ps -o args").stdout.splitlines()
    return [line for line in lines if "/sonde-" in line or "scenes" in line]


def noting_client(target, transport):
    """An environment in which the latest client's pid goes to a file."""
    name = f"SONDE_{transport.upper()}"
    client = script("client", f'echo $$ >>pids; exec {target.env[name]} "$@"')
    return {**target.env, name: str(client)}


def first_client():
    return int(Path("pids").read_text().split()[0])


@contextlib.contextmanager
def stand_ins(target, *names):
    paths = " ".join(f"/bin/{name}" for name in names)
    target.shell(f"echo 1 >/etc/perf_harden; for path in {paths}; do rm -f $path; "
                 "cp /work/android_tools $path; chmod 4755 $path; done")
    try:
        yield
    finally:
        target.shell(f"rm {paths}")


@pytest.mark.parametrize("transport, program", [
    ("ssh", "scenes64"), ("adb", "scenes64"), ("ssh", "scenes32"), ("adb", "scenes32"),
    ("adb", "scenes32-exidx")])
def test_a_stripped_program_has_complete_stacks_and_is_named_from_the_host(target, built,
                                                                           transport, program):
    remote = ("--remote", url_of(target, transport))
    # A guest that the host keeps waiting counts that as CPU time, and takes no samples in it.
    for seconds in 1, 4, 16:
        sonde("record", *remote, "-e", "cpu-clock:u", "--", f"/work/{program}", "chain", seconds,
              env=target.env)
        info = sonde_json("info")
        if info["samples"] >= 50:
            break
    print(f"{program}: {info['stops']}")
    assert info["samples"] >= 50 and info["stops"]["root"] >= 0.98 * info["samples"], info
    assert not any("leaf" in callers(sample) for sample in read_samples("sonde.data"))

    output = sonde("symfs", "-o", "tree", *remote, "--search", built, env=target.env).stdout
    assert "/proc/kallsyms: on the target: the kernel hides its addresses" in output
    assert Path("tree/work", program).resolve() == built / program
    assert list(Path("tree/lib").glob("*/libc.so.6"))
    for sample in with_leaf(read_samples("sonde.data", "--symfs", "tree"), "leaf"):
        assert callers(sample)[1] in ("heavy", "light")
        assert callers(sample)[2:4] == ["chain", "main"]


def test_symfs_pulls_the_kernels_symbols_and_a_second_run_moves_no_file(target):
    sonde("record", "--remote", "adb://", *GENTLY, "/work/scenes64", "chain", env=target.env)
    words = ("symfs", "-o", "tree", "--remote", "adb://", "--prepare")
    assert ", 0 missing" in sonde(*words, env=target.env).stdout
    assert " T vfs_read\n" in Path("tree/kallsyms").read_text()
    before = snapshot("tree")
    assert ": 0 pulled, 0 linked, 0 copied" in sonde(*words, env=target.env).stdout
    assert snapshot("tree") == before and target.shell(SYSCTLS).stdout == STRICT


@over_both
def test_arguments_input_output_and_status(target, transport):
    words = ["two words", "it's", '"$HOME"', "`id`;\\", "", "line\nbreak", "*", "--remote", "é"]
    done = sonde("record", "-q", "--remote", url_of(target, transport), *GENTLY, "--", "sh", "-c",
                 'printf "%s|" "$@"; cat; echo failed >&2; exit 7', "sh", *words,
                 input=bytes(range(256)), text=False, env=target.env, status=7)
    assert done.stdout == "".join(word + "|" for word in words).encode() + bytes(range(256))
    assert done.stderr.endswith(b"failed\n")


@over_both
def test_ctrl_c_brings_the_last_chunk_home_and_spares_bystanders(target, transport):
    bystanders = target.shell(
        "printf '#!/bin/sh\\nread x </tmp/never' >/tmp/sonde; chmod +x /tmp/sonde; "
        "mkfifo /tmp/never; for command in 'sleep 999' /tmp/sonde; do "
        "$command >/dev/null 2>&1 & echo $!; done").stdout.split()
    with background("record", "--remote", url_of(target, transport), *GENTLY, "--prepare",
                    "--ready-file", "ready", "--", "sh", "-c",
                    "sleep 999 & /work/scenes64 chain 999", env=target.env) as child:
        wait_for_file("ready", child)
        assert target.shell(SYSCTLS).stdout == "-1\n0\n"
        wait_until(lambda: sonde_json("info")["samples"], "samples")
        os.killpg(child.pid, signal.SIGINT)
        assert " in sonde.data (" in finish(child)
    info = sonde_json("info")
    assert info["samples"] and not info["interrupted"]
    assert not ours(target)
    left = target.shell(f"{SYSCTLS}; pidof sleep; kill {bystanders[0]} && kill {bystanders[1]}")
    assert left.stdout == STRICT + bystanders[0] + "\n"


def test_a_config_of_the_host_runs_on_the_target(target):
    path = config("timebase { frequency: 200 modifiers: EVENT_MODIFIER_COUNT_USERSPACE } " + STACKS)
    sonde("record", "--remote", target.ssh_url, "--config", path, "/work/scenes64", "chain", "0.1",
          env=target.env)
    info = sonde("info").stdout
    assert "aarch64" in info and " at 200 Hz" in info
    assert "root" in {sample["stop"] for sample in read_samples("sonde.data")}


def test_duration_ends_the_command(target):
    sonde("record", "--remote", "adb://", *GENTLY, "--duration", "1", "--", "/work/scenes64",
          "chain", "999", env=target.env)
    assert not sonde_json("info")["interrupted"] and not ours(target)


@pytest.mark.parametrize("transport, cut", [("ssh", signal.SIGKILL), ("adb", signal.SIGKILL),
                                            ("ssh", signal.SIGSTOP)])
def test_a_cut_connection_leaves_a_readable_file_and_nothing_there(target, transport, cut):
    patience = ("--remote-timeout", "5") if cut == signal.SIGSTOP else ()
    with background("record", "--remote", url_of(target, transport), *GENTLY, "--prepare",
                    *patience, "--ready-file", "ready", "--", "/work/scenes64", "chain", "999",
                    env=noting_client(target, transport)) as child:
        wait_for_file("ready", child)
        wait_until(lambda: sonde_json("info")["samples"] >= 10, "samples")
        assert ours(target)
        # With the host stopped too, nothing but silence tells the agent.
        child.send_signal(signal.SIGSTOP)
        os.kill(first_client(), cut)
        wait_until(lambda: not ours(target), "the agent's end")
        child.send_signal(signal.SIGCONT)
        assert "the connection was lost" in finish(child, 1)
    info = sonde_json("info")
    assert info["interrupted"] and info["samples"] >= 10
    assert target.shell(SYSCTLS).stdout == STRICT


def test_prepare_is_undone_even_if_the_agent_is_killed(target):
    with background("record", "--remote", "adb://", *GENTLY, "--prepare", "--", "sh", "-c",
                    "cut -d' ' -f4 /proc/$PPID/stat; exec /work/scenes64 chain 999",
                    env=target.env) as child:
        agent = int(child.stdout.readline())
        assert target.shell(f"{SYSCTLS}; kill -9 {agent}").stdout == "-1\n0\n"
        assert "the connection was lost" in finish(child, 1)
    wait_until(lambda: not ours(target), "the recorder's end")
    assert target.shell(SYSCTLS).stdout == STRICT


def test_nothing_changes_without_prepare_and_it_needs_root(target):
    show = ("--", *SYSCTLS.split())
    assert sonde("stat", "--remote", "adb://", *show, env=target.env).stdout == STRICT
    as_user = ("record", "--remote", target.user_ssh_url, *GENTLY, "--prepare")
    assert "needs root or --sudo" in sonde(*as_user, *show, env=target.env, status=1).stderr
    with stand_ins(target, "sudo"):
        done = sonde(*as_user, "--sudo", "--", "sh", "-c", f"id -u; {SYSCTLS}", env=target.env)
    assert done.stdout == "0\n-1\n0\n"
    assert target.shell(SYSCTLS).stdout == STRICT


def test_stat_list_and_doctor_speak_of_the_target(target):
    remote = ("--remote", target.ssh_url)
    done = sonde("stat", *remote, "-e", "armv8_pmuv3/event=0x11/", "--json", "/work/scenes64",
                 "chain", "0.05", env=target.env)
    assert json.loads(done.stderr)["counters"][0]["value"] > 0
    assert "armv8" in sonde("list", *remote, env=target.env).stdout
    assert "perf_event_paranoid" in sonde("doctor", "--remote", target.user_ssh_url,
                                          env=target.env).stdout


def test_the_agent_avoids_places_that_others_can_write_or_that_run_nothing(target):
    target.shell("rm -rf /tmp/.sonde-1000; mkdir -m 777 /tmp/.sonde-1000; mkdir -p /var/tmp; "
                 "mount -t tmpfs -o noexec none /var/tmp")
    try:
        sonde("list", "--remote", target.user_ssh_url, env=target.env)
        found = target.shell("find /tmp/.sonde-1000 /var/tmp /home -name 'sonde-*'").stdout
    finally:
        target.shell("umount /var/tmp; rm -rf /tmp/.sonde-1000")
    assert [Path(path).parent for path in found.split()] == [Path("/home/user/.sonde-1000")]


def test_ssh_can_ask_for_a_passphrase_and_ctrl_c_still_spares_it(target):
    sonde("list", "--remote", target.ssh_url, env=target.env)
    home = Path(target.env["HOME"])
    run("ssh-keygen", "-p", "-a", "1", "-N", "open sesame", "-f", shutil.copy(home / "key", "key"))
    env = {**target.env, "SONDE_SSH": f"ssh -F none -o UserKnownHostsFile={home}/known_hosts "
                                      "-o IdentitiesOnly=yes -i key",
           "SSH_ASKPASS_REQUIRE": "never"}
    pid, terminal = pty.fork()
    if not pid:
        os.execve(SONDE, ["sonde", "record", "--remote", target.ssh_url, *GENTLY, "/work/scenes64",
                          "chain", "999"], env)
    seen = b""
    try:
        for awaited, answer in [(b"passphrase", b"open sesame\n"), (b" kB from ssh://", b"\x03"),
                                (b" in sonde.data (", b"")]:
            while awaited not in seen:
                assert select.select([terminal], [], [], TIMEOUT)[0], seen
                seen += os.read(terminal, 4096)
            os.write(terminal, answer)
        assert os.waitpid(pid, 0)[1] == 0
    finally:
        os.close(terminal)
    assert b"sesame" not in seen and not sonde_json("info")["interrupted"]


def test_adb_names_a_missing_or_ambiguous_device(target):
    def failure(url, **more):
        return sonde("list", "--remote", url, env={**target.env, **more}, status=1).stderr

    serial = target.adb_url.removeprefix("adb://")
    assert "'nothing' not found" in failure("adb://nothing")
    assert "'other' not found" in failure("adb://", ANDROID_SERIAL="other")
    with target.user_adb():
        assert "choose one with adb://SERIAL or ANDROID_SERIAL" in failure("adb://")
        sonde("list", "--remote", "adb://",
              env={**target.env, "ANDROID_SERIAL": serial})
    run(*target.adb, "disconnect", serial, env=target.env)
    try:
        assert "no devices/emulators found; attach a device" in failure("adb://")
    finally:
        run(*target.adb, "connect", serial, env=target.env)
        run(*target.adb, "wait-for-device", env=target.env)


def test_app_is_awaited_and_all_its_processes_are_recorded(target):
    def start(*names):
        lines = [f"run-as {APP} sh -c 'exec -a {name} /work/scenes64 chain 999' "
                 ">/dev/null 2>&1 & echo $!; renice 19 $!" for name in names]
        pids = target.shell("\n".join(lines), status=None).stdout.split()
        started.extend(pids)
        wait_until(lambda: target.shell(f"cd /proc; cat {'/comm '.join(pids)}/comm").stdout.split()
                   == ["scenes64"] * len(pids), "the app")
        return list(map(int, pids))

    target.shell(f"mkdir -p -m 700 /data/data/{APP}; chown 10123 /data/data/{APP}")
    started = []
    with stand_ins(target, "run-as", "getprop", "setprop"), target.user_adb() as user_url:
        words = ("record", "--remote", user_url, *GENTLY, "--prepare", "--app")
        try:
            with background(*words, APP, "--ready-file", "ready", env=target.env) as child:
                assert f"sonde: waiting for {APP} to start\n" in child.stderr
                app = set(start(APP))
                wait_for_file("ready", child)
                assert target.shell("cat /etc/perf_harden").stdout == "0"
                wait_until(lambda: sonde_json("info")["samples"], "samples")
                child.terminate()
                finish(child)
            assert {sample["pid"] for sample in read_samples("sonde.data")} == app
            app.add(start(f"{APP}:service", f"{APP}s")[0])
            with background("record", "--remote", target.adb_url, *GENTLY, "--app", APP, "-o",
                            "both", env=target.env) as child:
                wait_for_file("both", child)
                wait_until(lambda: sonde_json("info", "both")["processes"] >= 2, "samples")
                child.terminate()
                finish(child)
            assert {sample["pid"] for sample in read_samples("both")} == app
        finally:
            target.shell(f"kill {' '.join(started)}", status=None)
        assert target.shell(f"ls /data/data/{APP}/.sonde").stdout.startswith("sonde-")
        done = sonde(*words, "com.absent", env=target.env, status=1)
        assert "unknown package: com.absent" in done.stderr
    assert target.shell(f"cat /etc/perf_harden; {SYSCTLS}").stdout == "1" + STRICT


@over_both
def test_the_heap_through_the_library_that_the_agent_holds(target, transport):
    record_heap("/work/allocations", "phases", options=("--remote", url_of(target, transport)),
                env=target.env)
    assert own_bytes("peak") == {"early": 3 * MB, "middle": 5 * MB}
    assert own_bytes("live") == {"late": 5 * MB}
    assert list(sonde_json("info")["stops"]) == ["root"]


def test_sigusr2_copies_a_heap_recording_and_spares_the_command(target):
    options = ("--heap=4k", "-q", "--remote", target.user_ssh_url)
    with serving("/work/allocations", *options, env=target.env) as (recorder, request):
        request()
        wait_until(lambda: "early" in sonde("report", "-e", "live", status=None).stdout, "a flush")
        recorder.send_signal(signal.SIGUSR2)
        wait_until(lambda: list(Path().glob("sonde.data.*Z")), "the snapshot")
        request()
    assert recorder.returncode == 0 and own_bytes("live")["early"] == 2 * MB
    assert own_bytes("live", "-i", *Path().glob("sonde.data.*Z"))["early"] == MB
