"""make install and the .deb: what they hold, and that it works away from the build tree."""

import os
import re
import stat
from pathlib import Path

import pytest

from recording import assert_stacks, with_leaf
from remote_support import loopback, script
from support import BUILD, ROOT, SANITIZED, commands, need, read_samples, run, sonde

pytestmark = [
    pytest.mark.skipif(SANITIZED, reason="a sanitized build is not for installing"),
    pytest.mark.skipif(not os.access(BUILD, os.W_OK),
                       reason="installing writes into the build tree, which is another user's")]

AGENTS = ["x86_64", "aarch64", "arm"]


def make(target, *settings):
    """Other tests are running what was built, so this builds nothing."""
    return run("make", "-C", ROOT, "-o", "all", "AGENTS=", f"BUILD={BUILD}", target, *settings,
               umask=0o077)


def files_under(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*") if not path.is_dir()}


def pkg_config(prefix, *options):
    need("pkg-config")
    env = {**os.environ, "PKG_CONFIG_PATH": str(next(prefix.rglob("pkgconfig")))}
    return run("pkg-config", *options, "sonde-reach", env=env).stdout


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    make("install", f"PREFIX={prefix}")
    return prefix


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    need("dpkg-shlibdeps", "file")
    directory = tmp_path_factory.mktemp("package")
    run("cpack", "-B", directory, "-D", "CPACK_DEBIAN_COMPRESSION_TYPE=none", cwd=BUILD,
        umask=0o022)
    return next(directory.glob("sonde_*.deb"))


@pytest.fixture(scope="module")
def unpacked(package):
    run("dpkg-deb", "-x", package, package.parent / "root")
    return package.parent / "root/usr"


@pytest.fixture(params=["installed", "unpacked"])
def prefix(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("engine", ["perf", "signal"])
def test_it_records_and_reports(prefix, engine, scenes):
    run(prefix / "bin/sonde", "record", "--engine", engine, "--", scenes, "chain", "0.3")
    assert_stacks(with_leaf(read_samples("sonde.data"), "leaf"), ["leaf"])
    assert "leaf" in run(prefix / "bin/sonde", "report").stdout


@pytest.mark.parametrize("command, library", [(["record", "--engine", "signal"], "sonde-sampler"),
                                              (["reach", "record"], "sonde-reach")])
def test_it_preloads_its_own_libraries(prefix, command, library):
    maps = run(prefix / "bin/sonde", *command, "--", "cat", "/proc/self/maps").stdout
    assert re.search(rf" {prefix}/lib.*/lib{library}\.so", maps)


def test_it_preloads_its_own_sampler_into_python(prefix):
    maps = run(prefix / "bin/sonde", "record", "--", "/usr/bin/python3", "-Sc",
               "print(open('/proc/self/maps').read())").stdout
    assert re.search(rf" {prefix}/lib.*/libsonde-sampler\.so", maps)


@pytest.mark.parametrize("arch", AGENTS)
def test_it_uploads_its_own_agent_for_each_cpu(prefix, arch):
    built = BUILD / f"static-{arch}/sonde"
    if not built.exists():
        pytest.skip(f"the agent for {arch} is not built: `make agents` does that")
    assert (prefix / f"lib/sonde/agents/{arch}/sonde").read_bytes() == built.read_bytes()
    # The target is this machine, under a false name. It keeps what it is sent, and may not run it.
    os.mkdir("bin")
    script("bin/uname", f"echo {arch.replace('arm', 'armv7l')}")
    script("bin/chmod", f'for last; do :; done; cp "$last" {Path.cwd()}/sent; exec /bin/chmod "$@"')
    env = loopback(f"PATH={Path.cwd()}/bin:$PATH")
    del env["SONDE_AGENTS"]
    run(prefix / "bin/sonde", "doctor", "--remote", "ssh://here", env=env, status=None)
    assert Path("sent").read_bytes() == built.read_bytes()


@pytest.mark.parametrize("static", [[], ["-static"]])
def test_a_program_builds_against_the_library(installed, static):
    need("g++")
    flags = pkg_config(installed, "--cflags", "--libs", *(f"-{flag}" for flag in static)).split()
    Path("user.cc").write_text("#include <sonde/reach.h>\nint main() { sonde_reach_start(nullptr);"
                               " return sonde_reach_is_enabled(); }\n")
    run("g++", "-Wall", "-Wpedantic", "-Werror", "user.cc", *static, *flags)
    libdir = pkg_config(installed, "--variable=libdir").strip()
    run("./a.out", status=1, env={} if static else {"LD_LIBRARY_PATH": libdir})


def test_the_unit_is_valid(installed):
    need("systemd-analyze")
    verified = run("systemd-analyze", "verify", installed / "lib/systemd/system/sonde.service",
                   env={**os.environ, "MANPATH": f"{installed}/share/man"})
    assert "sonde.service" not in verified.stderr


def test_destdir_stages_what_names_the_prefix_and_uninstall_removes_it(installed):
    settings = "PREFIX=/opt/my tools", f"DESTDIR={Path.cwd()}"
    make("install", *settings)
    staged = Path("opt/my tools").absolute()
    assert files_under(staged) == files_under(installed)
    assert all(path.stat().st_mode & stat.S_IROTH for path in staged.rglob("*"))
    assert pkg_config(staged, "--cflags").strip() == r"-I/opt/my\ tools/include"
    unit = (staged / "lib/systemd/system/sonde.service").read_text()
    assert "\nExecStart=/opt/my\\x20tools/bin/sonde daemon " in unit

    (staged / "bin/another").touch()
    make("uninstall", *settings)
    assert files_under(staged) == {"bin/another"} and not list(staged.rglob("sonde"))


def test_every_command_has_a_man_page_with_its_options(installed):
    need("man")
    env = {"PATH": os.environ["PATH"], "MANPATH": f"{installed}/share/man", "MANWIDTH": "200"}
    names = {"-".join(("sonde", *command)): command for command in commands()}
    assert {page.stem for page in installed.glob("share/man/man1/*")} == set(names)
    for name, command in names.items():
        shown = run("man", "--warnings", name, env=env)
        assert not shown.stderr
        page = " ".join(shown.stdout.split())
        for line in re.findall(r"^  (?!sonde ).*", sonde(*command, "--help").stdout, re.M):
            line = re.sub(r"^(\w+) ", r"\1(1) ", " ".join(line.split()))
            assert line in page
        assert set(re.findall(r"\b(sonde[\w-]*)\(1\)", page)) <= set(names)
        assert all((installed / "share/doc/sonde/docs" / file).exists()
                   for file in re.findall(r"\b[a-z-]+\.md", page))


def test_the_librarys_man_page_declares_what_its_header_does(installed):
    need("man")
    shown = run("man", "--warnings", "-l", installed / "share/man/man3/libsonde-reach.3")
    declared = re.findall(r"^SONDE_REACH_API (.*;)", (ROOT / "include/sonde/reach.h").read_text(),
                          re.M)
    assert declared and not shown.stderr
    assert all(line in " ".join(shown.stdout.split()) for line in declared)


def test_the_package_has_what_is_installed_in_debians_places(package, unpacked, installed):
    expected = {re.sub(r"(/man/.*)", r"\1.gz", name).replace("site-functions", "vendor-completions")
                for name in files_under(installed)}
    assert files_under(unpacked) - {"share/lintian/overrides/sonde"} == expected >= {
        "share/zsh/vendor-completions/_sonde", "share/bash-completion/completions/sonde",
        "share/doc/sonde/copyright"}
    assert pkg_config(unpacked, "--variable=prefix") == "/usr\n"
    unit = (unpacked / "lib/systemd/system/sonde.service").read_text()
    assert "\nExecStart=/usr/bin/sonde daemon " in unit
    assert "libelf1" in run("dpkg-deb", "-f", package, "Depends").stdout
