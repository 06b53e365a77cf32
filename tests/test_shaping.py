"""--no-kernel, --hide, --only-module, --exclude-symbol, --max-depth, --sort line, short names."""

import gzip
import re
from collections import Counter

import pytest

import made_up
from support import PROGRAMS, compile_program, need, read_samples, sonde, sonde_json

STACKS = {"main;work;libc.so|write;kernel|sys_write": 1, "main;work;libc.so|qsort;compare": 2,
          "main;work": 4, "main;idle;libc.so|malloc": 8, "kernel|kthread": 16}


@pytest.fixture(scope="module")
def exact(tmp_path_factory):
    return made_up.write(tmp_path_factory.mktemp("exact") / "exact.data", made_up.mixed(STACKS))


@pytest.fixture(scope="module")
def layers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("layers")
    program = compile_program(folder / "layers", "-g", "layers.cc", compiler="g++")
    sonde("record", "-e", "cpu-clock", "-F", 2000, "-o", folder / "layers.data", "--", program)
    return folder / "layers.data"


def folded(*arguments):
    text = sonde("export", "--format", "folded", "--root", "none", *arguments).stdout
    return {line.rpartition(" ")[0].replace("_[k]", ""): int(line.split()[-1])
            for line in text.splitlines()}


def line_of(remark):
    lines = (PROGRAMS / "layers.cc").read_text().splitlines()
    return next(number for number, text in enumerate(lines, 1) if text.endswith(remark))


@pytest.mark.parametrize("options, wanted", [
    ("--no-kernel -S write", {"main;work;write": 1}),
    ("--no-kernel --module kernel", {"main;work;write": 1, "[hidden]": 16}),
    ("--hide q* --hide compare -S qsort", {"main;work": 2}),
    ("--only-module app", {"main;work": 5, "main;work;compare": 2, "main;idle": 8}),
    ("--only-module libc* --only-module kernel -S work", {"write;sys_write": 1, "qsort": 2}),
    ("--only-module libc* --hide malloc", {"write": 1, "qsort": 2, "[hidden]": 8}),
    ("--only-module app --exclude-symbol malloc --exclude-symbol sys_*",
     {"main;work": 4, "main;work;compare": 2}),
    ("--max-depth 2", {"main;work": 7, "main;idle": 8, "kthread": 16}),
    ("--max-depth 1 --hide main --exclude-symbol compare", {"work": 5, "idle": 8, "kthread": 16})])
def test_exact_shapes(exact, options, wanted):
    assert folded(exact, *options.split()) == wanted


def names(sample):
    return tuple(frame["symbol"] for frame in sample["frames"])


@pytest.mark.parametrize("hidden", ["inner", "middle", "outer"])
def test_an_inlined_function_is_hidden_like_any_other(layers, hidden):
    def is_hidden(frame):
        return (frame["symbol"] or "").split("(")[0] == hidden
    whole = [sample["frames"] for sample in read_samples(layers)]
    assert sum(any(map(is_hidden, frames)) for frames in whole) > 20
    assert [sample["frames"] for sample in read_samples(layers, "--hide", hidden)] == [
        [frame for frame in frames if not is_hidden(frame)] for frames in whole]


def test_depth_and_modules_count_inlined_functions(layers):
    whole = [names(sample) for sample in read_samples(layers)]
    depth = next(len(stack) for stack in whole if "inner" in (stack[0] or "")) - 1
    for limit in depth, depth - 1:
        assert [names(sample) for sample in read_samples(layers, "--max-depth", limit)] == [
            stack[-limit:] for stack in whole]
    own = [[frame for frame in sample["frames"] if (frame["module"] or "").endswith("/layers")]
           for sample in read_samples(layers)]
    assert [sample["frames"] for sample in read_samples(layers, "--only-module", "layers")] == [
        frames for frames in own if frames]


@pytest.mark.parametrize("kind", ["svg", "pprof", "perfetto", "firefox", "speedscope", "folded"])
def test_exports_are_shaped(layers, kind):
    def content(*options):
        data = sonde("export", "-f", kind, layers, *options, text=False).stdout
        return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    # An export may tell of its filters, so the option does not spell the name.
    assert b"middle" in content() and b"middle" not in content("--hide", "midd?e")


def test_diff_and_top_are_shaped(exact, layers):
    other = made_up.write("other.data", made_up.mixed(STACKS, seed=1))
    rows = sonde_json("diff", exact, other, "--only-module", "app", status=None)["rows"]
    assert {row["symbol"] for row in rows} - {"main"} == {"work", "compare", "idle"}
    text = sonde("top", "--only-module", "layers", "--hide", "compare", "-d", 100, "--",
                 layers.with_name("layers")).stdout
    rows = re.findall(r"^ *[\d.]+% +[\d.]+%  (\S+) +(\S.*)", text, re.M)
    assert {module for module, _ in rows if not module.startswith("[")} == {"layers"}
    assert {"order", "outer(int)"} <= {name for _, name in rows} and "compare" not in text


def test_rows_by_line_agree_with_the_samples(layers):
    leaves = Counter((sample["frames"][0]["file"], sample["frames"][0]["line"])
                     for sample in read_samples(layers) if sample["frames"][0]["line"])
    rows = sonde_json("report", "--sort", "line", layers)["rows"]
    assert {(row["file"], row["line"]): row["self"]
            for row in rows if row["line"] and row["self"]} == leaves
    assert sum(row["self"] for row in rows) == len(read_samples(layers))
    text = sonde("report", "--sort", "line", "--hide", "inner", "-S", "inner", layers).stdout
    assert re.search(rf"Line\n.* layers.cc:{line_of('the middle line')}  middle\n", text)


@pytest.mark.parametrize("words, remark", [
    (["outer(int)"], "the outer line"), (["middle"], "the middle line"),
    (["outer(int)", "--inside"], "the inner line")])
def test_annotate_charges_the_function_that_was_asked_for(layers, words, remark):
    need("objdump")
    function, = sonde_json("annotate", layers, *words)["functions"]
    hottest = function["lines"][0]
    assert hottest["line"] == line_of(remark) and hottest["self"] > 0.9 * function["self"]


def test_a_tree_keeps_its_heaviest_rows(exact):
    def tree(*options):
        return [(row["depth"], row["symbol"])
                for row in sonde_json("report", exact, *options)["rows"]]
    assert tree("--tree", "--limit", 5) == [
        (0, "kthread"), (0, "main"), (1, "idle"), (2, "malloc"), (1, "work")]
    assert tree("--tree", "--limit", 500) == tree("--tree")
    assert tree("--callers", "compare", "--max-depth", 2) == [(0, "compare"), (1, "qsort")]


LONG = "std::map<" + "std::pair<int, long>, " * 10
SHORT_NAMES = {
    "void std::sort<int*, std::less<int> >(int*, int*)": "std::sort",
    "(anonymous namespace)::Parser::feed[abi:cxx11](char const*) const": "Parser::feed",
    "bool operator< <Key>(Key const&, Key const&)": "operator<",
    "Matrix<3>::operator()(int, int) const": "Matrix::operator()",
    "Handle<int>::operator bool() const": "Handle::operator bool",
    "operator new[](unsigned long)": "operator new[]",
    "run(int)::{lambda(int)#2}::operator()(int) const": "run::{lambda#2}::operator()",
    "non-virtual thunk to Shape::draw()": "non-virtual thunk to Shape::draw",
    "area(int)": "area(int)", "area(std::vector<int, A<int> > const&)": "area(std::vector const&)",
    "get()": "get()", "get() const": "get() const",
    "int twice<int>(long)": "int twice<int>(long)",
    "int twice<char>(long)": "int twice<char>(long)",
    "<alloc::vec::Vec<T,A> as core::ops::Drop>::drop": "<alloc::vec::Vec as core::ops::Drop>::drop",
    "core::ptr::drop_in_place::<fn(u8) -> u8>": "core::ptr::drop_in_place",
    **{name: name for name in ["java.lang.String.<init>", "work (app.py:40)", "<module>",
                               "main.(*Server).Run", "RegExp:(ab)+", "broken<(", "a>b(c))"]}}


def table(*arguments):
    return re.findall(r"^ *[\d.]+% +[\d.]+% +\d+  (.*)",
                      sonde("report", "--sort", "symbol", *arguments).stdout, re.M)


def test_tables_shorten_names_and_keep_them_apart():
    long_names = [f"{LONG}{last}>::clear()" for last in ("A", "B")]
    whole = [*SHORT_NAMES, *long_names]
    path = made_up.write("names.data", made_up.mixed(
        {name: len(whole) - i for i, name in enumerate(whole)}))
    shown = table(path)
    assert shown[:-2] == list(SHORT_NAMES.values())
    assert all(re.fullmatch(r"std::map::clear#\w{6}", name) for name in shown[-2:])
    assert table(path, "--full-names") == whole == list(
        row["symbol"] for row in sonde_json("report", path)["rows"])
    assert set(folded(path)) == set(whole)
    for at in 0, 9, -1:
        assert table(path, "--full-names", "-S", shown[at]) == [whole[at]]


def test_script_says_where_nameless_code_starts():
    path = made_up.write("bare.data", [made_up.sample(0, ["main", "/lib/libz.so.1|0x3f20"])])
    assert " [unknown] libz.so.1+0x3f20 (/lib/libz.so.1)\n" in sonde("script", path).stdout
