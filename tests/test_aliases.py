"""Which of the names of one address is shown."""

from pathlib import Path

import pytest

from support import compile_program, read_samples, run, sonde, sonde_json
from symbol_support import addresses_in, probe


@pytest.mark.parametrize("is_stripped", [False, True])
def test_the_name_that_people_write(is_stripped):
    Path("lib.c").write_text("""
        #define ALIAS(name, of, ...) int name(int) __attribute__((alias(#of), ##__VA_ARGS__));
        int __lib_take(int x) { return x + 1; }
        ALIAS(take, __lib_take, weak)
        int enter64(int x) { return x + 2; }
        ALIAS(enter, enter64)
        int __lib_release(int x) { return x + 3; }
        ALIAS(release, __lib_release, weak)
        __asm__(".symver __lib_release, rel@OLD");""")
    Path("versions").write_text("OLD {}; NEW { global: *; } OLD;")
    library = compile_program("lib.so", "-shared", "-fPIC", Path("lib.c").absolute(),
                              f"-Wl,--version-script={Path('versions').absolute()}")
    addresses = [addresses_in(library, name)[0] for name in ("take", "enter", "release")]
    recording = probe.write_probe(Path("probe.data"), library, addresses)
    if is_stripped:
        run("strip", library)
    assert [sample["frames"][0]["symbol"] for sample in read_samples(recording)] == [
        "take", "enter", "release"]


def test_dwarf_does_not_bring_back_an_internal_name():
    Path("lib.c").write_text("""
        int __lib_take(int x) { return x + 1; }
        int take(int) __attribute__((weak, alias("__lib_take")));
        int __wait_2_0(int x) { return x + 2; }
        __asm__(".symver __wait_2_0, wait_np@OLD");""")
    Path("versions").write_text("OLD { global: take; wait_np; local: *; };")
    library = compile_program("lib.so", "-g", "-shared", "-fPIC", Path("lib.c").absolute(),
                              f"-Wl,--version-script={Path('versions').absolute()}")
    addresses = [addresses_in(library, name)[0] for name in ("take", "wait_np")]
    samples = read_samples(probe.write_probe(Path("probe.data"), library, addresses))
    assert [(sample["frames"][0]["symbol"], sample["frames"][0]["line"])
            for sample in samples] == [("take", 2), ("wait_np", 4)]


@pytest.mark.parametrize("is_old_at_hand", [False, True])
def test_diff_pairs_a_function_that_was_recorded_under_another_alias(is_old_at_hand):
    body = "__attribute__((noinline)) void __work(void) { for (volatile int i = 0; i < 2e7; i++); }"
    alias = 'void work(void) __attribute__((alias("__work")));'
    for side, extra in ("old", ""), ("new", alias):
        Path(side).mkdir()
        Path("app.c").write_text(f"{body} {extra} int main(void) {{ __work(); return 0; }}")
        app = compile_program(f"{side}/app", Path("app.c").absolute())
        sonde("record", "-e", "cpu-clock:u", "-o", f"{side}.data", "--", app)
    if not is_old_at_hand:
        Path("old/app").unlink()
    assert "__work" in sonde("report", "-i", "old.data").stdout
    rows = sonde_json("diff", "old.data", "new.data")["rows"]
    assert [row["symbol"] for row in rows if "work" in (row["symbol"] or "")] == ["work"]
