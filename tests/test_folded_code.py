"""After identical code folding either name is right, but a frame is of one function."""

from pathlib import Path

import pytest

from support import compile_program, need, read_samples
from symbol_support import probe, probe_function

INNER = """static inline __attribute__((always_inline)) void {0}_inline(long n)
{{ for (volatile long i = 0; i < n; i = i + 1); }}
{1} __attribute__((noinline)) void {0}(long n) {{ {0}_inline(n); }}
void (*volatile {0}_pointer)(long) = {0};
"""


@pytest.mark.parametrize("linker", ["gold", "lld"])
@pytest.mark.parametrize("order, layout", [
    (("zebra", "apple"), "two units"), (("zebra", "apple"), "one unit"),
    (("apple", "zebra"), "one unit"), (("zebra", "apple"), "static")])
def test_name_inlined_frames_and_lines_agree(linker, order, layout):
    need(f"ld.{linker}")
    for name in order:
        Path(f"{name}.c").write_text(INNER.format(name, "static" * (layout == "static")))
    included = () if layout == "two units" else order
    Path("main.c").write_text("".join(f'#include "{name}.c"\n' for name in included)
                              + "int main(void) { return 0; }\n")
    sources = [Path(f"{name}.c").absolute() for name in ("main", *order[len(included):])]
    app = compile_program("app", "-g", "-ffunction-sections", "-fno-ipa-icf", f"-fuse-ld={linker}",
                          "-Wl,--icf=all", *sources)
    kept = {name: start for start, _, name in probe.functions(app) if name in order}
    assert len(set(kept.values())) == 1
    stacks = [sample["frames"] for sample in read_samples(probe_function(app, min(kept)))]
    [name] = {frames[-1]["symbol"] for frames in stacks}
    assert {frames[0]["symbol"] for frames in stacks} - {name} == {f"{name}_inline"}
    assert {Path(frame["file"]).name for frames in stacks for frame in frames} == {f"{name}.c"}


@pytest.mark.parametrize("linker", ["gold", "lld"])
def test_methods_without_linkage_names(linker):
    need(f"ld.{linker}")
    Path("app.cc").write_text("namespace {\n" + "".join(
        f"struct {name} {{ __attribute__((always_inline)) static void {name}_step(long n) "
        "{ for (volatile long i = 0; i < n; i = i + 1); } "
        f"__attribute__((noinline)) static void run(long n) {{ {name}_step(n); }} }};\n"
        for name in ("Zebra", "Apple"))
        + "}\nint main(int n, char **) { Apple::run(n); Zebra::run(n); }\n")
    app = compile_program("app", "-g", "-ffunction-sections", "-fno-ipa-icf", f"-fuse-ld={linker}",
                          "-Wl,--icf=all", Path("app.cc").absolute(), compiler="g++")
    stacks = [sample["frames"] for sample in read_samples(probe_function(app, "_ZN12_GLOBAL"))]
    found = {(frame["symbol"].split("::")[1], frame["line"])
             for frames in stacks for frame in frames}
    assert found in ({("Zebra", 2)}, {("Apple", 3)})
    assert max(map(len, stacks)) == 2
