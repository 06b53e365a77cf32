"""x86-64 code without unwind tables: rules and functions that are derived from its instructions."""

import json
import platform
import re
from pathlib import Path

import pytest
from support import BUILD, compile_program, read_samples, run, sonde
from symbol_support import probe

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="runs x86-64 programs")


@pytest.mark.parametrize("library, step", [("libstdc++.so.6", 31), ("libcrypto.so", 61)])
def test_derived_rows_agree_with_the_tables_of_real_code(library, step):
    path = run("gcc", f"-print-file-name={library}").stdout.strip()
    done = run(BUILD / "tools" / "derived_rows", path, step, env={"ASAN_OPTIONS": "detect_leaks=0"})
    counts = json.loads(done.stdout)
    assert counts["wrong"] == 0, done.stderr
    assert counts["right"] > max(5000, 5 * counts["underived"])
    assert counts["starts_found"] > 0.8 * counts["starts"]


def test_instructions_have_the_lengths_that_objdump_gives():
    """The vector library has the encodings of SSE, AVX and AVX-512."""
    path = run("gcc", "-print-file-name=libmvec.so.1").stdout.strip()
    code = run("objdump", "-d", "-j.text", "--insn-width=15", path).stdout
    found = re.findall(r"^ +(\w+):\t([0-9a-f ]+)\t(?!.*bad)", code, re.M)
    lengths = run(BUILD / "tools" / "derived_rows", "--lengths", path,
                  input="".join(f"{address}\n" for address, _ in found)).stdout.split()
    assert len(found) > 5000
    assert [one for one, length in zip(found, lengths, strict=True)
            if len(one[1].split()) != int(length)] == []


def test_nameless_assembly_is_split_into_functions_that_annotate_takes():
    named = compile_program("named", "kernels.c", "kernels.S")
    sizes = {name: (int(start, 16), int(size, 16)) for start, size, name in
             re.findall(r"^(\w+) (\w+) [tT] (\w+)$", run("nm", "-S", named).stdout, re.M)}
    run("strip", "-o", "kernels", named)
    sonde("record", "--", "./kernels", 30_000_000)
    inside = [sample for sample in read_samples("sonde.data")
              if sample["frames"][0]["module"].endswith("/kernels")]
    assert {sample["stop"] for sample in inside} == {"root"}

    for name in "realign_by_slot", "subroutine", "realign_to_page", "dispatch", "leave_for_good":
        start, size = sizes[name]
        text = sonde("annotate", "--json", f"kernels+{start:#x}").stdout
        function, = json.loads(text)["functions"]
        addresses = [int(one["address"], 16) for one in function["instructions"]]
        assert function["self"] > 0
        assert addresses[0] == start and start + size - 5 <= addresses[-1] < start + size, name


def names_at(program, addresses):
    """One name for each address, as a recording of it gives."""
    recording = probe.write_probe(Path("probe.data"), program, addresses)
    return [sample["frames"][0]["symbol"] for sample in read_samples(recording)]


@pytest.mark.parametrize("flags", [
    "-fuse-ld=bfd -Wl,-z,ibtplt", "-fuse-ld=gold -no-pie", "-fuse-ld=mold",
    "-fuse-ld=lld -shared -Wl,-z,retpolineplt", "-fuse-ld=lld -Wl,-z,retpolineplt,-z,now"])
def test_stubs_and_start_up_code_have_names_when_stripped(flags):
    named = compile_program("named", "inlined.c", "-fPIC", "-Wl,-z,lazy", *flags.split())
    stripped = Path("stripped").resolve()
    run("strip", "-o", stripped, named)
    symbols = {name: int(address, 16) for address, name in
               re.findall(r"^(\w+) [tT] (\S+)$", run("nm", named).stdout, re.M)}
    code = run("objdump", "--disassemble=main", named).stdout
    stub = int(re.search(r"\tcall\s+(\w+)", code)[1], 16)
    stubs = run("objdump", "-d", "-j.plt", "-j.plt.sec", "-j.plt.got", named).stdout
    jumps = [int(address, 16) for address in re.findall(r"^ +(\w+):.*\b(?:jmp|push) ", stubs, re.M)]
    named.unlink()

    runtime = ["_init", "_fini", "deregister_tm_clones", "register_tm_clones",
               "__do_global_dtors_aux", "frame_dummy"]
    names = names_at(stripped, [symbols[name] for name in runtime] + [stub] + jumps)
    assert names[:len(runtime) + 1] == runtime + ["strtod@plt"]
    rest = set(names[len(runtime):])
    assert None not in rest
    assert {name for name in rest if not name.endswith("@plt")} == {"_PROCEDURE_LINKAGE_TABLE_"}
