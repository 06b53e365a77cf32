"""The cache gives what a run without it gives, whatever has happened to it."""

import lzma
import os
import random
import resource
import shutil
import subprocess
from pathlib import Path

import pytest

from cache_support import SUFFIX, entries, write_entry
from support import IS_ROOT, SONDE, compile_program, run, sonde
from symbol_support import probe

FUNCTIONS = 2000
NOBODY = 65534
LONG_AGO = 1_000_000_000
needs_root = pytest.mark.skipif(not IS_ROOT, reason="it takes root to act as two users")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Large enough to be kept. Each function has a call inlined into it."""
    directory = tmp_path_factory.mktemp("built")
    source = directory / "many.c"
    source.write_text("volatile int sink;\nint main(void) {}\n" + "".join(
        f"static inline __attribute__((always_inline)) void inner_{n}(void) {{ sink = {n}; }}\n"
        f"static __attribute__((used)) void outer_{n}(void) {{ inner_{n}(); }}\n"
        for n in range(FUNCTIONS)))
    program = compile_program(directory / "many", source, "-O0", "-g", "-gz")
    return program, [start + 5 for start, _, name in probe.functions(program)[::40]
                     if name.startswith("outer_")]


@pytest.fixture(autouse=True)
def app(built, in_scratch_directory, monkeypatch):
    monkeypatch.setenv("SONDE_CACHE_DIR", str(Path("cache").absolute()))
    shutil.copy(built[0], "app")
    probe.write_probe(Path("probe.data"), Path("app"), built[1])


def names(program=SONDE, **options):
    done = run(program, "script", "--json", "-i", "probe.data", **options)
    return done.stdout, done.stderr


def uncached():
    return names(env={**os.environ, "SONDE_CACHE_MAX_MB": "0"})


def fill():
    """The right output, with the cache filled and every entry last used long ago."""
    expected = uncached()
    assert names() == expected and entries()
    for entry in entries():
        os.utime(entry, (LONG_AGO, LONG_AGO))
    return expected


def used():
    return [entry for entry in entries() if entry.stat().st_mtime > LONG_AGO]


def inodes():
    return {entry: entry.stat().st_ino for entry in entries()}


def test_entries_are_private_and_used_again():
    expected = fill()
    assert "outer_" in expected[0] and "inner_" in expected[0]
    assert entries("symbols") and entries("section")
    assert Path("cache").stat().st_mode & 0o777 == 0o700
    assert {entry.stat().st_mode & 0o777 for entry in entries()} == {0o600}
    before = inodes()
    assert names() == expected
    assert used() == entries() and inodes() == before


def test_mini_debug_info_is_kept():
    run("objcopy", "--only-keep-debug", "app", "mini")
    run("objcopy", "--strip-debug", "mini")
    Path("mini.xz").write_bytes(lzma.compress(Path("mini").read_bytes()))
    run("objcopy", "--strip-all", "--add-section", ".gnu_debugdata=mini.xz", "app")
    expected = fill()
    assert "outer_" in expected[0] and entries("mini_debug_info") and entries("symbols")
    before = inodes()
    assert names() == expected
    assert used() == entries() and inodes() == before


def test_nothing_is_written_for_a_small_binary_or_one_without_a_build_id(built):
    small = compile_program("small", "inlined.c", "-g", "-gz")
    probe.write_probe(Path("probe.data"), small, probe.draw_addresses(small, 50))
    assert "hidden" in names()[0]
    large = compile_program("app", built[0].with_suffix(".c"), "-O0", "-Wl,--build-id=none")
    probe.write_probe(Path("probe.data"), large, probe.draw_addresses(large, 50), "/app")
    assert "outer_" in sonde("script", "-i", "probe.data", "--symfs", ".").stdout
    assert not Path("cache").exists()


def flip_a_bit(data, chance):
    at = chance.randrange(len(data))
    return data[:at] + bytes([data[at] ^ 1 << chance.randrange(8)]) + data[at + 1:]


@pytest.mark.parametrize("damage", [
    flip_a_bit, lambda data, chance: data[:chance.randrange(len(data))],
    lambda data, _: b"", lambda data, _: bytes(len(data)), lambda data, _: data + data,
], ids=["bit", "cut", "empty", "zeros", "longer"])
def test_a_damaged_entry_is_made_again(damage):
    expected = fill()
    whole = {entry: entry.read_bytes() for entry in entries("section")}
    chance = random.Random(1)
    for _ in range(5):
        damaged = {entry: damage(entry.read_bytes(), chance) for entry in entries()}
        for entry, data in damaged.items():
            entry.write_bytes(data)
        assert names() == expected
        assert all(entry.read_bytes() != data for entry, data in damaged.items())
    assert whole == {entry: entry.read_bytes() for entry in entries("section")}


def test_one_entry_does_not_pass_for_another():
    expected = fill()
    shutil.copy(entries("section")[0], entries("symbols")[0])
    assert names() == expected


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: os.symlink("/dev/zero", path)])
def test_an_entry_that_is_no_file_is_passed_over(make):
    expected = fill()
    for entry in entries():
        entry.unlink()
        make(entry)
    assert names() == expected
    assert not entries("partial")


def test_the_cache_can_be_deleted():
    expected = fill()
    shutil.rmtree("cache")
    assert names() == expected and entries()


def test_files_with_one_build_id_give_their_own_names(built):
    def check(*present):
        expected = uncached()
        assert names() == expected and names() == expected
        found = [word for word in ("outer_", "other_", "inner_") if word in expected[0]]
        assert found == [*present]

    check("outer_", "inner_")
    run("strip", "--strip-debug", "app")
    check("outer_")
    # Other names in a file of the same inode, size and time of writing.
    before = os.stat("app")
    Path("app").write_bytes(Path("app").read_bytes().replace(b"outer_", b"other_"))
    os.utime("app", ns=(before.st_atime_ns, before.st_mtime_ns))
    check("other_")
    run("strip", "app")
    check()
    run("objcopy", "--only-keep-debug", built[0], "app.debug")
    check("outer_", "inner_")
    os.unlink("app.debug")
    check()


def test_entries_of_another_version_are_not_used():
    expected = fill()
    old = entries()
    own = bytes.fromhex(probe.build_id(SONDE))
    Path("other").write_bytes(SONDE.read_bytes().replace(own, own[::-1]))
    Path("other").chmod(0o755)
    assert names("./other") == expected
    assert len(used()) == len(old) and not set(used()) & set(old)


def test_writers_at_once_leave_whole_entries():
    expected = uncached()
    command = [SONDE, "script", "--json", "-i", "probe.data"]
    writers = [subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
               for _ in range(8)]
    assert [writer.communicate() for writer in writers] == [expected] * 8
    before = inodes()
    assert names() == expected
    assert before and inodes() == before and not entries("partial")


def test_eviction_takes_the_least_recently_used_and_only_entries(monkeypatch):
    fill()
    ours = entries()
    names()
    old = [Path(f"cache/{kind}-00-0{SUFFIX}").absolute() for kind in ("partial", "b", "a")]
    strangers = [Path("cache/notes"), Path(f"cache/guest{SUFFIX}/kernel")]
    strangers[1].parent.mkdir()
    for age, path in enumerate(strangers + old):
        path.write_bytes(bytes(1 << 20))
        os.utime(path, (LONG_AGO, LONG_AGO + 1 + age))
    monkeypatch.setenv("SONDE_CACHE_MAX_MB", "2")
    entries("symbols")[0].unlink()
    names()
    assert entries() == sorted(ours + old[2:])
    assert all(path.exists() for path in strangers)


def test_a_limit_on_file_sizes_is_not_fatal():
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
    assert names(preexec_fn=limit) == uncached()
    assert not entries()


@pytest.mark.parametrize("variables, where", [
    ({"XDG_CACHE_HOME": "{}/new/xdg", "HOME": "{}"}, "new/xdg/sonde/binaries"),
    ({"XDG_CACHE_HOME": "relative", "HOME": "{}"}, ".cache/sonde/binaries"),
    ({"HOME": "{}/absent"}, None), ({"XDG_CACHE_HOME": "{}/app"}, None), ({}, None)])
def test_where_it_is(variables, where):
    env = {name: value.format(Path.cwd()) for name, value in variables.items()}
    assert names(env=env) == uncached()
    assert {str(path.parent) for path in Path().rglob("*" + SUFFIX)} == {where} - {None}


@pytest.mark.parametrize("is_filled", [False, True])
def test_a_read_only_home(is_filled):
    if run("unshare", "-Urm", "true", status=None).returncode:
        pytest.skip("user namespaces are not allowed here")
    Path("cache").mkdir(0o700)
    expected = fill() if is_filled else uncached()
    before = inodes()
    done = run("unshare", "-m" if IS_ROOT else "-Urm", "sh", "-ec",
               'mount -o bind,ro cache cache; exec "$0" script --json -i probe.data', SONDE)
    assert (done.stdout, done.stderr) == expected and inodes() == before


def forge():
    """Well-formed entries with other names, which show in the output if they are trusted."""
    expected = fill()
    for entry in entries("section"):
        write_entry(entry, entry.read_bytes()[:-8].replace(b"inner_", b"wrong_"))
    assert "wrong_" in names()[0]
    return expected


@pytest.mark.parametrize("what", ["directory", "entries"])
@pytest.mark.parametrize("change", [
    lambda path: path.chmod(0o777),
    pytest.param(lambda path: os.chown(path, NOBODY, NOBODY), marks=needs_root),
], ids=["shared", "theirs"])
def test_what_another_user_could_write_is_not_trusted(what, change):
    expected = forge()
    for path in entries() if what == "entries" else [Path("cache")]:
        change(path)
    assert names() == expected


@needs_root
@pytest.mark.parametrize("variable, path", [
    ("HOME", "home"), ("XDG_CACHE_HOME", "home/.cache"), ("XDG_CACHE_HOME", "home/link")])
def test_root_neither_litters_nor_trusts_another_users_home(variable, path):
    expected = forge()
    for directory in "home", "elsewhere":
        Path(directory).mkdir()
    Path("home/link").symlink_to("../elsewhere")
    os.chown("home", NOBODY, NOBODY)
    env = {variable: str(Path(path).absolute())}
    assert names(env=env) == expected
    assert os.listdir("home") == ["link"] and not os.listdir("elsewhere")
    for base in "home/.cache", "elsewhere":
        shutil.copytree("cache", f"{base}/sonde/binaries")
    assert names(env=env) == expected


def test_the_recorder_fills_it_and_the_reader_uses_that(built):
    Path("spin.c").write_text("#include <time.h>\n__attribute__((constructor)) void spin(void) "
                              "{ while (clock() < CLOCKS_PER_SEC / 20) {} }\n")
    compile_program("app", built[0].with_suffix(".c"), Path("spin.c").absolute(), "-O0")
    sonde("record", "--", "./app")
    [entry] = entries(f"symbols-{probe.build_id(Path('app'))}")
    os.utime(entry, (LONG_AGO, LONG_AGO))
    before = entry.stat().st_ino
    probe.write_probe(Path("probe.data"), Path("app"), probe.draw_addresses(Path("app"), 50))
    assert names() == uncached()
    assert entry in used() and entry.stat().st_ino == before
