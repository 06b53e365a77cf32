"""`sonde symfs`. test_remote.py has it pull from a guest."""

import os
import shutil
import sqlite3
import zipfile
from pathlib import Path

import perf_files
import pytest
from recording import callers, record, with_leaf
from remote_support import HERE, loopback, snapshot
from support import CORPUS, SONDE, compile_program, read_samples, run, sonde

REMOTE = ("--remote", HERE)


def shipped(*flags):
    """A stripped program in shipped/, whose original is under another name in out/."""
    Path("out/deep").mkdir(parents=True)
    Path("shipped").mkdir()
    original = compile_program("out/deep/original", "scenes.c", "-g", *flags)
    run("strip", "-o", "shipped/app", original)
    return Path("shipped/app").absolute(), original


def in_tree(path):
    return Path(f"tree{path}")


def symfs(*words, **options):
    return sonde("symfs", "-o", "tree", *words, **options).stdout


def missing(output):
    """Why, by path. The kernel's symbols depend on who runs the tests."""
    lines = [line.split(None, 1)[1] for line in output.splitlines() if line.startswith("missing")]
    return dict(line.split(": ", 1) for line in lines if not line.startswith("/proc/kallsyms"))


def assert_second_run_moves_nothing(*words, **options):
    def binaries():
        # This machine's kernel gains and loses symbols as other programs run.
        return {path: state for path, state in snapshot("tree").items() if path.name != "kallsyms"}

    before = binaries()
    assert "unchanged " in symfs(*words, **options)
    assert before and binaries() == before


def handmade(sampled, unsampled=()):
    """A perf.data without build ids."""
    maps = [perf_files.mmap(1, str(path), 0x10000 * number)
            for number, path in enumerate([*sampled, *unsampled], 1)]
    samples = [perf_files.sample(2, 0x10000 * (number + 1)) for number in range(len(sampled))]
    Path("sonde.data").write_bytes(perf_files.file_mode(maps + samples))


def vtune_result(rows):
    Path("r000/sqlite-db").mkdir(parents=True)
    with sqlite3.connect("r000/sqlite-db/dicer.db") as database:
        database.execute("CREATE TABLE dd_module_file (bin_name, bin_path, bin_located_path)")
        database.executemany("INSERT INTO dd_module_file VALUES ('', ?, ?)", rows)


@pytest.mark.parametrize("flags", [(), ("-Wl,--build-id=none",)], ids=["build id", "code hash"])
def test_an_unstripped_match_is_linked_and_names_the_stacks(flags):
    app, original = shipped(*flags)
    compile_program("out/app", "scenes.c", "-g", "-O1", *flags)
    shutil.copy(app, "out/a-stripped-copy")
    record(app, "chain")
    app.unlink()
    assert not missing(symfs("--search", "out"))
    assert in_tree(app).readlink() == original
    for sample in with_leaf(read_samples("sonde.data", "--symfs", "tree"), "leaf"):
        assert callers(sample)[2:4] == ["chain", "main"]
    assert_second_run_moves_nothing("--search", "out")

    symfs("--search", "out", "--copy")
    assert not in_tree(app).is_symlink() and in_tree(app).read_bytes() == original.read_bytes()
    assert_second_run_moves_nothing("--search", "out", "--copy")
    assert_second_run_moves_nothing("--search", ".")


def test_a_pulled_file_gives_way_to_a_better_one_and_another_build_is_refused():
    app, original = shipped()
    record(app, "chain", "0.1")
    env = loopback()
    symfs(*REMOTE, env=env)
    assert not in_tree(app).is_symlink() and in_tree(app).read_bytes() == app.read_bytes()
    assert_second_run_moves_nothing(*REMOTE, env=env)
    symfs("--search", "out")
    assert in_tree(app).readlink() == original

    compile_program(original, "scenes.c", "-O1")
    shutil.copy(original, app)
    Path(f"{in_tree(app)}.~1~").unlink()
    output = symfs(*REMOTE, "--search", "out", env=env)
    assert missing(output) == {str(app): "on the target it is another build"}
    assert output.splitlines()[-1].startswith("missing")
    app.unlink()
    assert "no such file" in missing(symfs(*REMOTE, env=env))[str(app)]


@pytest.mark.parametrize("has_debug_file", [False, True])
def test_perf_uses_the_tree_which_has_the_callers_binaries_too(has_debug_file):
    app, original = shipped()
    perf_files.perf_record("perf.data", "-e", "cpu-clock:u", "--call-graph", "dwarf", "--", app,
                           "chain", "0.2")
    if has_debug_file:
        run("objcopy", "--only-keep-debug", original)
    symfs("-i", "perf.data", "--search", "out")
    app.unlink()
    assert list(Path("tree").glob("**/libc.so.6"))
    report = run("perf", "report", "-i", "perf.data", "--symfs", Path("tree").absolute(), "--stdio",
                 "--no-children", "--no-inline", "-g", "none", "--sort", "symbol").stdout
    assert "[.] leaf" in report
    samples = with_leaf(read_samples("perf.data", "--symfs", "tree"), "leaf")
    assert {sample["stop"] for sample in samples} == {"root"}
    assert_second_run_moves_nothing("-i", "perf.data", "--search", "out")


def test_two_builds_of_one_path_are_both_named():
    app, original = shipped()
    record(app, "chain", "0.1", output="first")
    run("strip", "-o", app, compile_program("out/second", "scenes.c", "-Dleaf=needle"))
    record(app, "chain", "0.1", output="second")
    app.unlink()
    assert not missing(symfs("first", "second", "--search", "out"))
    assert with_leaf(read_samples("first", "--symfs", "tree"), "leaf")
    assert with_leaf(read_samples("second", "--symfs", "tree"), "needle")
    assert_second_run_moves_nothing("first", "second", "--search", "out")


def test_list_has_just_the_lasting_files_with_samples():
    handmade(["/b/lib.so", "/a/app", "//anon", "[heap]", "/memfd:jit-cache (deleted)", "/dev/zero",
              "/dev/ashmem/dalvik-jit-code-cache", "/tmp/perf-12.map", "/tmp/built/tool",
              "/data/local/tmp/TemporaryFile-a1b2", "/x/\x1b[2J"], unsampled=["/c/idle.so"])
    listed = sonde("symfs", "--list", "-o", "tree").stdout
    assert listed.splitlines() == ["/a/app", "/b/lib.so", "/tmp/built/tool", "/x/\ufffd[2J"]
    assert not Path("tree").exists()


@pytest.mark.skipif(not CORPUS.is_dir(), reason="../shared/corpus is absent")
def test_list_of_a_simpleperf_recording_agrees_with_its_stacks():
    recording = CORPUS / "simpleperf/perf_with_jit_symbol.data"
    modules = {frame["module"] for sample in read_samples(recording) for frame in sample["frames"]
               if (frame["module"] or "").startswith(("/system/", "/apex/"))
               and not frame["runtime"]}
    listed = set(sonde("symfs", "--list", recording).stdout.splitlines())
    assert modules and modules <= listed
    assert not [path for path in listed if "jit" in path or "Temporary" in path]


def test_this_machines_file_is_not_taken_for_an_unknown_machines(scenes):
    handmade([scenes])
    assert "use --remote" in missing(symfs())[str(scenes)]
    assert not snapshot("tree")


def test_an_apk_is_pulled_whole_and_other_files_are_not(scenes):
    with zipfile.ZipFile("base.apk", "w") as archive:
        archive.write(scenes, "lib/x86_64/libgame.so")
    Path("notes").write_text("private")
    os.mkfifo("pipe")
    here = Path.cwd()
    handmade([f"{here}/base.apk!/lib/x86_64/libgame.so", here / "notes", here / "pipe"])
    env = loopback()
    output = symfs(*REMOTE, env=env)
    assert in_tree(here / "base.apk").read_bytes() == Path("base.apk").read_bytes()
    assert "neither an ELF file nor an archive" in missing(output)[f"{here}/notes"]
    assert "not a regular file" in missing(output)[f"{here}/pipe"]
    assert_second_run_moves_nothing(*REMOTE, env=env)


def test_nothing_is_written_outside_the_tree(scenes):
    here = Path.cwd()
    for name in ("plain/app", "linked/app", "plain/symbolic", "plain/hard"):
        Path(name).parent.mkdir(exist_ok=True)
        shutil.copy(scenes, name)
    Path("outside").mkdir()
    for name in ("symbolic", "hard"):
        Path("outside", name).write_text("precious")
    in_tree(here / "plain").mkdir(parents=True)
    in_tree(here / "linked").symlink_to(here / "outside")
    in_tree(here / "plain/symbolic").symlink_to(here / "outside/symbolic")
    os.link("outside/hard", in_tree(here / "plain/hard"))
    climbing = "/.." * 30 + f"{here}/plain/app"
    handmade([climbing, here / "linked/app", here / "plain/symbolic", here / "plain/hard"])
    before = snapshot("plain")
    why = missing(symfs(*REMOTE, env=loopback()))
    assert set(why) == {climbing, f"{here}/linked/app"}
    assert "'..'" in why[climbing] and "symbolic link" in why[f"{here}/linked/app"]
    assert {path.name: path.read_text() for path in Path("outside").iterdir()} == {
        "symbolic": "precious", "hard": "precious"}
    assert snapshot("plain") == before
    for name in ("symbolic", "hard"):
        assert in_tree(here / "plain" / name).read_bytes() == scenes.read_bytes()


def test_vtune_results(scenes):
    app, original = shipped()
    vtune_result([(str(app), "/gone/app"), ("/system/lib/other.so", str(scenes)),
                  ("/system/lib/unused.so", None), ("/system/lib/blank.so", ""), (None, "/x"),
                  ("/system/lib/lost.so", "/gone/lost.so"), ("[vdso]", "/x")])
    assert set(sonde("symfs", "--vtune", "r000", "--list").stdout.split()) == {
        str(app), "/system/lib/other.so", "/system/lib/lost.so"}
    words, env = ("--vtune", "r000", "--search", "out", *REMOTE), loopback()
    assert set(missing(symfs(*words, env=env))) == {"/system/lib/lost.so"}
    assert in_tree(app).readlink() == original
    assert in_tree("/system/lib/other.so").read_bytes() == scenes.read_bytes()
    assert_second_run_moves_nothing(*words, env=env)
    assert "sqlite" not in run("readelf", "-d", SONDE).stdout


def test_bad_input_gets_one_line_and_makes_no_tree():
    handmade(["/a/app"])
    Path("bad/sqlite-db").mkdir(parents=True)
    Path("bad/sqlite-db/dicer.db").write_text("not a database" * 100)
    for words, status, cause in [("", 2, "-o DIR"), ("-o tree -i absent", 1, "absent"),
                                 ("-o tree --search absent", 1, "cannot search absent"),
                                 ("-o tree --vtune .", 1, "not a finalized VTune result"),
                                 ("-o tree --vtune bad", 1, "not a database"),
                                 ("-o tree --sudo", 2, "needs --remote"),
                                 ("-o sonde.data/tree", 1, "Not a directory")]:
        done = sonde("symfs", *words.split(), status=status)
        assert cause in done.stderr and done.stderr.count("\n") == 1
    assert not Path("tree").exists()


@pytest.mark.parametrize("flags", [(), ("-Wl,--build-id=none",)], ids=["build id", "code hash"])
def test_earlier_builds_are_kept_and_found(flags):
    app, kept = Path("a[p]p").absolute(), {}
    for level in "123":
        compile_program(app, "scenes.c", "-g", f"-O{level}", *flags)
        kept[level] = app.read_bytes()
        record(app, "chain", "0.1", output=level)
        assert not missing(symfs(level))
    app.unlink()
    assert [Path(f"{in_tree(app)}{end}").read_bytes() for end in (".~1~", ".~2~", "")] == list(
        kept.values())
    Path(f"{in_tree(app)}.~1~").unlink()
    for level in "23":
        assert "scenes.c" in sonde("script", "--json", "--symfs", "tree", "-i", level).stdout
        assert not missing(symfs(level))
        assert_second_run_moves_nothing(level)
    assert "scenes.c" not in sonde("script", "--json", "--symfs", "tree", "-i", "1").stdout


def test_perf_finds_an_earlier_build():
    app = compile_program(Path("app").absolute(), "scenes.c")
    perf_files.perf_record("old", "-e", "cpu-clock:u", "--", app, "chain", "0.1")
    symfs("old")
    compile_program(app, "scenes.c", "-Dleaf=needle")
    record(app, "chain", "0.1")
    symfs()
    Path("tree").rename("moved")
    assert "[.] leaf" in run("perf", "report", "-i", "old", "--symfs", Path("moved").absolute(),
                             "--stdio", "--sort", "symbol").stdout


def test_a_pulled_copy_outlives_the_link_that_replaced_it():
    app, original = shipped()
    record(app, "chain", "0.1")
    symfs()
    pulled = app.read_bytes()
    symfs("--search", "out")
    original.unlink()
    app.unlink()
    assert not missing(symfs()) and Path(f"{in_tree(app)}.~1~").read_bytes() == pulled


def test_an_earlier_apk_is_kept(scenes):
    handmade([f"{Path.cwd()}/base.apk!/libgame.so"])
    env, contents = loopback(), []
    for version in "12":
        with zipfile.ZipFile("base.apk", "w") as archive:
            archive.write(scenes, "libgame.so")
            archive.writestr("version", version)
        contents.append(Path("base.apk").read_bytes())
        symfs(*REMOTE, env=env)
    apk = in_tree(Path("base.apk").absolute())
    assert [Path(f"{apk}.~1~").read_bytes(), apk.read_bytes()] == contents
