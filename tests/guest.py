"""QEMU guests, for what must not happen on the machine that runs the tests, and for other CPUs.

    done = guest.run("sonde record -a -o /out/a.data -- ./spin", files=[spin])
    samples = read_samples(done.out / "a.data")

    with guest.serve(files=[spin]) as target:
        sonde("record", "--remote", target.ssh_url, "--", "/work/spin", env=target.env)

A guest is Debian's cloud kernel and busybox, in memory. It has root and the ordinary user `user`
(`su user -c COMMAND`), and perf_event_paranoid is 3. /work, /out, /tmp and /data/local/tmp are open
to both users. proc, sys, dev, tracefs and cgroup2 are mounted in their usual places.
Each guest also runs the 32-bit programs of its family.

`files` is a list of host files, which go to /work, or a dict from guest path to host file. Dynamic
programs bring their libraries: those from `compile_for`, and on x86-64 the host's own.
"""

import contextlib
import fcntl
import functools
import os
import re
import shutil
import socket
import subprocess
import tarfile
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

import support
from support import BUILD, ROOT, TIMEOUT

OWN_FILES = ROOT / "tests" / "guest_files"
TRIPLETS = {"x86_64": "x86_64-linux-gnu", "i386": "i686-linux-gnu",
            "aarch64": "aarch64-linux-gnu", "arm": "arm-linux-gnueabihf"}
ELF_MACHINES = {62: "x86_64", 3: "i386", 183: "aarch64", 40: "arm"}
DEBIAN_NAMES = {"x86_64": "amd64", "aarch64": "arm64"}
# QEMU's own algorithm for pointer authentication is many times faster than the architected one.
MACHINES = {"x86_64": ["-cpu", "max"], "aarch64": ["-M", "virt", "-cpu", "max,pauth-impdef=on"]}
# Emulating these takes a fifth of the time of a guest that serves.
PLAIN_ARM_CPU = ["-cpu", "max,pauth=off,sve=off,sme=off"]
QUICK_BOOT = "mitigations=off cryptomgr.notests initcall_blacklist=cubictcp_register"
# On a busy host, the x86 kernel's check of its timer fails and ends in a panic.
CONSOLES = {"x86_64": "console=ttyS0 no_timer_check", "aarch64": "console=ttyAMA0"}
# Time is counted in instructions, so a host that is busy or stalls changes nothing in the guest,
# and samples fall on any instruction. With several CPUs, QEMU 7.2 can then starve one for good.
COUNTED_TIME = ["-icount", "shift=3,sleep=off"]
MODULES = ["virtio_ring", "virtio", "virtio_pci_modern_dev", "virtio_pci_legacy_dev", "virtio_pci",
           "virtio_blk", "failover", "net_failover", "virtio_net"]


def need(arch):
    """Skip the test unless a guest can run. `run` and `serve` call this themselves."""
    if support.SANITIZED:
        pytest.skip("guests run the static agents, which have no sanitized build")
    support.need(f"qemu-system-{arch}", f"{TRIPLETS[arch]}-gcc", "cpio", "apt-get")


def compile_for(arch, output, *arguments):
    """`support.compile_program` for x86_64, i386, aarch64 or arm."""
    return support.compile_program(Path(output).resolve(), *arguments,
                                   compiler=f"{TRIPLETS[arch]}-gcc")


@functools.cache
def agent(arch):
    """The static Sonde for x86_64, aarch64 or arm, brought up to date."""
    if os.access(BUILD, os.W_OK):
        with open(BUILD / f"static-{arch}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            built = support.run("make", "-C", ROOT, "static", f"ARCH={arch}", f"BUILD={BUILD}",
                                status=None, timeout=None)
        assert built.returncode == 0, built.stdout + built.stderr
    return BUILD / f"static-{arch}" / "sonde"


@functools.cache
def debian(arch):
    """Where the packages of tools/foreign/guest-*.txt are unpacked."""
    name = DEBIAN_NAMES[arch]
    fetched = support.run(ROOT / "tools" / "foreign.sh", f"guest-{name}", name, timeout=None)
    return Path(fetched.stdout.strip())


def libraries_of(*programs):
    """The loaders and libraries that the programs need, as a dict from guest path to host file."""
    found = {}
    pending = list(programs)
    while pending:
        program = pending.pop()
        with open(program, "rb") as file:
            header = file.read(20)
        if not header.startswith(b"\x7fELF"):
            continue
        directories = _library_directories(ELF_MACHINES[header[18]])
        listing = support.run("readelf", "-ldW", program, env={**os.environ, "LC_ALL": "C"}).stdout
        for name in re.findall(r"(?:interpreter: |Shared library: \[)(.*)\]", listing):
            # The loader of each architecture looks in a directory of its own.
            triplet = directories[0].name.replace("i686", "i386")
            path = os.path.join("/lib", triplet, name)
            sources = [directory / Path(name).name for directory in directories]
            source = next(filter(Path.exists, sources), None)
            if source and path not in found:
                found[path] = source.resolve()
                pending.append(source)
    return found


def _library_directories(arch):
    triplet = TRIPLETS[arch]
    root = debian(arch) if arch == "aarch64" else Path("/")
    return [root / "lib" / triplet, root / "usr/lib" / triplet,
            root / "usr/lib" / triplet / "android", Path("/usr", triplet, "lib")]


def _by_guest_path(files):
    if isinstance(files, dict):
        return {os.path.join("/work", path): source for path, source in files.items()}
    return {f"/work/{Path(source).name}": source for source in files}


def _write_initramfs(directory, arch, script, files):
    tree = directory / "tree"
    files = {**libraries_of(*files.values()), "/init": OWN_FILES / "init.sh",
             "/bin/busybox": next(debian(arch).glob("**/bin/busybox")), **files}
    drivers = {path.stem: path for path in debian(arch).glob("**/kernel/**/*.ko")}
    files.update({f"/guest/modules/{n}-{name}.ko": drivers[name] for n, name in enumerate(MODULES)})
    for path, source in files.items():
        copy = tree / path.lstrip("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, copy)
    for name in "proc sys dev etc root home/user work out tmp data/local/tmp".split():
        (tree / name).mkdir(parents=True, exist_ok=True)
    (tree / "guest/script").write_text(script)
    (tree / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n"
                                     "user:x:1000:1000::/home/user:/bin/sh\n")
    (tree / "etc/group").write_text("root:x:0:\nuser:x:1000:\n")
    support.run("chmod", "-R", "a+rX,go-w", tree)
    support.run("chmod", "1777", "work", "out", "tmp", "data/local/tmp", cwd=tree)
    names = "\0".join(str(path.relative_to(tree)) for path in sorted(tree.rglob("*")))
    support.run("cpio", "-o0", "-H", "newc", "-R", "0:0", "-O", directory / "initramfs", cwd=tree,
                input=names)
    shutil.rmtree(tree)


@contextlib.contextmanager
def _child(*command, log, env=None):
    """A process that ends with the block, or with the tests if they are killed."""
    with open(log, "ab") as output:
        child = subprocess.Popen(["setpriv", "--pdeathsig", "KILL", *map(str, command)], env=env,
                                 stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        yield child
    finally:
        child.kill()
        child.wait()


@contextlib.contextmanager
def _boot(directory, arch, script, files, cpus, qemu, kernel):
    _write_initramfs(directory, arch, script, files)
    with open(directory / "disk", "wb") as disk:
        disk.truncate(1 << 30)
    with _child(f"qemu-system-{arch}", *MACHINES[arch], "-accel", "tcg,thread=single",
                "-smp", cpus, "-m", 1024, "-nodefaults", "-display", "none", "-no-reboot",
                "-serial", "stdio", "-kernel", next(debian(arch).glob("boot/vmlinuz-*")),
                "-initrd", directory / "initramfs",
                "-drive", f"file={directory}/disk,format=raw,if=virtio,cache=unsafe",
                "-append", " ".join([CONSOLES[arch], "quiet panic=-1", QUICK_BOOT, *kernel]),
                *qemu, log=directory / "console") as machine:
        try:
            yield machine
        finally:
            (directory / "initramfs").unlink()


def _console(directory):
    return (directory / "console").read_text(errors="replace")[-4000:]


@dataclass
class Finished:
    stdout: str
    stderr: str
    returncode: int
    out: Path  # what the script left in /out


def run(script, arch="x86_64", *, files=(), cpus=1, qemu=(), kernel=(), status=0, out=None,
        timeout=2 * TIMEOUT):
    """Run a shell script as root in /work, in an x86_64 or aarch64 guest with `sonde` on PATH.

    `qemu` and `kernel` are lists of further arguments, such as ["-cpu", "max,sve=off"] and
    ["maxcpus=1"]. The exit status is checked unless `status` is None. /out is unpacked into `out`,
    or else into a new directory under the current one; a fixture that is wider than one test has
    no current directory of its own, and must name one. To see where a script hangs, send its
    output to /dev/console.
    """
    need(arch)
    qemu = [*COUNTED_TIME, *qemu] if cpus == 1 else qemu
    files = {"/bin/sonde": agent(arch), **_by_guest_path(files)}
    out = Path(out or tempfile.mkdtemp(prefix="out-", dir=".")).resolve()
    with tempfile.TemporaryDirectory(prefix="sonde-guest-") as name:
        directory = Path(name)
        with _boot(directory, arch, script, files, cpus, qemu, kernel) as machine:
            with contextlib.suppress(subprocess.TimeoutExpired):
                machine.wait(timeout)
        with tarfile.open(directory / "disk") as results:
            results.extractall(directory)
        assert (directory / "out").exists(), f"the guest did not finish:\n{_console(directory)}"
        shutil.copytree(directory / "out", out, symlinks=True, dirs_exist_ok=True)
        stdout, stderr, returncode = ((directory / "guest" / stream).read_text(errors="replace")
                                      for stream in ("stdout", "stderr", "status"))
    done = Finished(stdout, stderr, int(returncode), out)
    assert status is None or done.returncode == status, f"{returncode}{stdout}{stderr}"
    return done


class Target:
    """A running arm64 guest. Pass `env` to Sonde: it has SONDE_SSH, SONDE_ADB and a new HOME."""

    def __init__(self, directory):
        self.ssh_port, self.adb_port, self.user_adb_port, self.adb_server_port = _free_ports(4)
        self.ssh_url = f"ssh://root@127.0.0.1:{self.ssh_port}"
        self.user_ssh_url = f"ssh://user@127.0.0.1:{self.ssh_port}"
        # As root. It is the server's only device, so "adb://" finds it too.
        self.adb_url = f"adb://127.0.0.1:{self.adb_port}"
        self.ssh = ["ssh", "-F", f"{directory}/ssh_config"]
        self.adb = ["adb", "-P", str(self.adb_server_port)]
        self.env = {name: value for name, value in os.environ.items()
                    if not name.startswith(("ADB_", "ANDROID_", "SSH_"))}
        self.env.update(HOME=str(directory), TMPDIR=str(directory), SONDE_SSH=" ".join(self.ssh),
                        SONDE_ADB=" ".join(self.adb), ADB_MDNS="0", ADB_EMU="0", ADB_USB="0")

    def shell(self, command, user="root", **options):
        """Run a shell command there. The options are those of `support.run`."""
        return support.run(*self.ssh, "-p", self.ssh_port, f"{user}@127.0.0.1", command,
                           env=self.env, **options)

    def put(self, source, path):
        """Copy an executable file there."""
        self.shell(f"cat >{path} && chmod 755 {path}", input=Path(source).read_bytes(), text=False)

    @contextlib.contextmanager
    def user_adb(self):
        """Attach a second device, whose adbd runs as the ordinary user, and give its URL."""
        serial = f"127.0.0.1:{self.user_adb_port}"
        _wait_until(lambda: self._connect_adb(serial), lambda: f"no adbd at {serial}")
        try:
            yield f"adb://{serial}"
        finally:
            support.run(*self.adb, "disconnect", serial, env=self.env)

    def _connect_adb(self, serial):
        support.run(*self.adb, "connect", serial, env=self.env, status=None)
        state = support.run(*self.adb, "-s", serial, "get-state", env=self.env, status=None)
        if state.stdout != "device\n":
            support.run(*self.adb, "disconnect", serial, env=self.env, status=None)
        return state.stdout == "device\n"


def _free_ports(count):
    with contextlib.ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0)))
                     for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _wait_until(is_ready, describe_failure, child=None):
    deadline = time.monotonic() + TIMEOUT
    while not is_ready():
        assert time.monotonic() < deadline and not (child and child.poll()), describe_failure()
        time.sleep(0.1)


@contextlib.contextmanager
def serve(*, files=(), cpus=2, qemu=(), kernel=()):
    """Give a `Target` that serves ssh and adb on loopback ports. Sonde is not installed there.

    It takes several seconds to start, so share it through a fixture of module scope. There is no
    sftp server, and so no scp.
    """
    need("aarch64")
    support.need("ssh", "adb")
    agent("aarch64")
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sonde-guest-")))
        support.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", directory / "key")
        (directory / "ssh_config").write_text(
            f"IdentityFile {directory}/key\nIdentitiesOnly yes\nBatchMode yes\nLogLevel ERROR\n"
            f"UserKnownHostsFile {directory}/known_hosts\nStrictHostKeyChecking accept-new\n")
        root = debian("aarch64")
        files = {**{f"/bin/{name}": root / "usr/sbin" / name for name in ("dropbear", "adbd")},
                 "/work/key.pub": directory / "key.pub", **_by_guest_path(files)}
        target = Target(directory)
        ports = {target.ssh_port: 22, target.adb_port: 5555, target.user_adb_port: 5556}
        network = "user,model=virtio-net-pci,restrict=on" + "".join(
            f",hostfwd=tcp:127.0.0.1:{outer}-:{inner}" for outer, inner in ports.items())
        machine = stack.enter_context(_boot(directory, "aarch64",
                                            (OWN_FILES / "serve.sh").read_text(), files, cpus,
                                            ["-nic", network, *PLAIN_ARM_CPU, *qemu], kernel))
        server = stack.enter_context(_child(*target.adb, "server", "nodaemon", env=target.env,
                                            log=directory / "console"))
        console = functools.partial(_console, directory)
        # QEMU accepts a connection at once, and retries it inside only seconds later.
        _wait_until(lambda: "serving" in console(), console, machine)
        _wait_until(lambda: target.shell("true", status=None).returncode == 0, console, machine)
        # A client that finds no server starts one, which nobody would end.
        _wait_until(lambda: _is_listening(target.adb_server_port), console, server)
        _wait_until(lambda: target._connect_adb(f"127.0.0.1:{target.adb_port}"), console, machine)
        yield target
