"""Names as the source has them: demangled, with their scopes, and in Fortran."""

from pathlib import Path

import pytest

from support import compile_program, read_samples, sonde, sonde_json
from symbol_support import probe

HASH = "0123456789abcdef" * 2
MANGLED = {
    f"_ZL4workv${HASH}": "work()",
    f"_ZL4restv${HASH}.cfi": "rest() [clone .cfi]",
    "_ZL4stepv.__uniq.2265123456789.llvm.42": "step()",
    "_Z4turni.constprop.0.llvm.7": "turn(int) [clone .constprop.0]",
    "_ZN3app13gr$uf6$$udf$e17h0123456789abcdefE.llvm.99": "app::größe",
    "_ZN32_$LT$$u4e16$..T$u20$as$u20$W$GT$1f17h0123456789abcdefE": "<世::T as W>::f",
    "_RNvCs1234_3app4work.llvm.77": "app::work",
    "_D3app4workFiZv": "app.work(int)",
    "_D3app4workFiZv.isra.0": "app.work(int) [clone .isra.0]",
    "__heat_MOD_relax": "heat::relax",
    "__heat.impl_MOD_step": "heat.impl::step",
    "_Z4workIiEvT_Q1CIS0_E": "void work<int>(int)",
    "_Z4workIiEvT_Q1CIS0_E.isra.0": "void work<int>(int) [clone .isra.0]",
    "_Z5twiceITkSt8integraliET_S0_": "int twice<int>(int)",
    "_Z4pickIiTnNSt9enable_ifILb1EiE4typeELi0EEvT_": "void pick<int, 0>(int)",
    # The second parameter refers back to the namespace of the concept.
    "_Z3useITkN2ns5SmallEiEvT_NS0_3BoxE": "void use<int>(int, ns::Box)",
    "_Z3useIlQsr2nsE5SmallIT_EEvS0_": "void use<long>(long)",
    "_Z4testIiTnNSt9enable_ifIXsr3std7is_sameIT_iEE5valueEiE4typeELi0EEvS1_":
        "void test<int, 0>(int)",
    "_ZN3app5twiceIiQrQT__XplfL0p_fL0p_EEES1_S1_": "int app::twice<int>(int)",
    "_ZN3app3mulIiQrQT_S1__XmlfL0p_fL0p0_NRSt7same_asIS1_EQgtstS1_Li1EEEEDaS1_":
        "auto app::mul<int>(int)",
    "_ZN3app3BoxIiEFeqERKS1_S3_":
        "app::Box<int>::operator==(app::Box<int> const&, app::Box<int> const&)",
    "_ZN3app3BoxIiEFplIiQsr3stdE14convertible_toITL0__T_EEES1_S1_S4_":
        "app::Box<int> app::Box<int>::operator+<int>(app::Box<int>, int)",
    "_ZNH3Box3getERKS_": "Box::get(Box const&)",
    "_Z4manyITtTyE3BoxEvv": "void many<Box>()",
    "_Z4sizeIiEDk8integralT_": "auto size<int>(int)",
    "_Z4nextIiEu7__decayIT_EPS1_": "int __decay next<int>(int __decay*)",
    "_ZN3BoxC2B3tagIiEET_": "Box::Box<int>(int)",
    "_ZN3BoxC2B3tagIiEET_c": "Box::Box<int>(int, char)",
    "_DTi16_D1a1C1fMFZi": "thunk to a.C.f()",
    "_D3app4keepFNkMPvZi": "app.keep(scope return void*)",
    "_Dmain": "D main",
    "_ada_tools__convert": "tools.convert",
    "tools__convert": "tools__convert",
    "_Z7QuickTkv": "QuickTk()",
    "_Dispatch": "_Dispatch",
    "__CRYPTO_MOD_exp": "__CRYPTO_MOD_exp",
    "_Z4workITk": "_Z4workITk",
}


def frames_of(binary, *options):
    """Those at the addresses of all its functions."""
    addresses = sorted({address for start, size, _ in probe.functions(binary)
                        for address in range(start, start + size)})
    probe.write_probe(Path("probe.data"), binary, addresses)
    return [frame for sample in read_samples("probe.data", *options) for frame in sample["frames"]]


def names_of(binary, *options):
    return {frame["symbol"] for frame in frames_of(binary, *options)}


def test_manglings_and_suffixes():
    Path("lib.s").write_text("".join(f'.type "{name}", @function\n"{name}": .byte 0\n'
                                     f'.size "{name}", 1\n' for name in MANGLED))
    library = compile_program("lib.so", "-shared", "-nostdlib", Path("lib.s").absolute())
    assert [frame["symbol"] for frame in frames_of(library)] == list(MANGLED.values())
    assert names_of(library, "--no-demangle") == set(MANGLED)


@pytest.mark.parametrize("flags", [[], ["-flto"]])
def test_gccs_inlined_functions_keep_their_scopes(flags):
    Path("app.cc").write_text("""
        #define INLINE inline __attribute__((always_inline))
        #define SPIN for (volatile int i = 0; i < 9; i = i + 1);
        namespace {
        struct Parser { INLINE void run() { SPIN } };
        struct Writer { struct Inner; };
        struct Writer::Inner { INLINE void run(); };
        void Writer::Inner::run() { SPIN }
        }
        namespace io { static INLINE void run() { SPIN } extern "C" INLINE void plain() { SPIN } }
        int main() {
            Parser().run(); Writer::Inner().run(); io::run(); io::plain();
            []() __attribute__((always_inline)) { SPIN }();
        }""")
    app = compile_program("app", "-g", *flags, Path("app.cc").absolute(), compiler="g++")
    assert names_of(app) >= {"(anonymous namespace)::Parser::run", "io::run", "plain",
                             "(anonymous namespace)::Writer::Inner::run",
                             "main::{lambda}::operator()"}
    assert "run" in names_of(app, "--no-demangle")


FORTRAN = """
module heat
contains
  subroutine relax(x)
    call inner
  contains
    subroutine inner
      x = x + 1
    end
  end
end
subroutine solve(x)
  call inner
contains
  subroutine inner
    x = x * 3
  end
end
program simulate
  use heat
  call relax(y)
  call solve(y)
end
"""


def build_fortran(*flags):
    Path("heat.f90").write_text(FORTRAN)
    return compile_program("heat", "-O0", *flags, f"-J{Path.cwd()}", Path("heat.f90").absolute(),
                           compiler="gfortran")


def rows(*options):
    found = sonde_json("report", "-i", "probe.data", *options)["rows"]
    return sorted(row["symbol"] for row in found)


def test_fortran():
    assert names_of(build_fortran("-g")) >= {"heat::relax", "inner", "solve", "simulate"}
    assert {"inner", "solve", "simulate"} < set(rows("--no-inline"))
    assert rows("--symbol", "inner") == ["inner", "inner"]
    for name in "relax", "heat::relax", "__heat_MOD_relax":
        assert rows("--symbol", name) == ["heat::relax"]
    assert rows("--symbol", "solve_") == ["solve"]
    assert "call solve(y)" in sonde("annotate", "-i", "probe.data", "simulate").stdout
    assert "call inner" in sonde("annotate", "-i", "probe.data", "relax").stdout


def test_fortran_without_debug_information():
    assert names_of(build_fortran()) >= {"heat::relax", "inner", "solve_", "MAIN__"}
    assert rows("--symbol", "inner") == ["inner", "inner"]
