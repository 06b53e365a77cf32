"""A program in which two files each have a function called helper."""

import os
import re
from pathlib import Path

from support import PROGRAMS, compile_program, sonde_json

HELPER = '''#include "spin.h"
{padding}
static {kind} void helper(double seconds) {{ spin_here(seconds); }}
void {caller}(double seconds) {{ helper(seconds); STAY(); }}
'''
MAIN = '''#include <stdlib.h>
void a(double), b(double);
int main(int count, char **words) { a(atof(words[1])); b(atof(words[2])); return !count; }
'''
INLINED = "inline __attribute__((always_inline))"
PADDING = "\n" * 9 + "int {}_padding(int n) {{ return n * n * n / 7; }}"


def build(sources, *flags, compiler="gcc"):
    for path, text in sources.items():
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).write_text(text)
    units = [os.path.abspath(path) for path in sources if not path.endswith(".h")]
    unfolded = ["-fno-ipa-icf"] if compiler in ("gcc", "g++") else []
    return compile_program("app", *units, f"-I{PROGRAMS}", *unfolded, *flags, compiler=compiler)


def build_helpers(*flags, files=("a.c", "b.c"), kind="KEPT", is_padded=False, order=1, **options):
    sources = {file: HELPER.format(caller=caller, kind=kind,
                                   padding=PADDING.format(caller) * is_padded)
               for file, caller in list(zip(files, "ab"))[::order]}
    return build({**sources, "main.c": MAIN}, *flags, **options)


def totals(symbol, *options):
    rows = [row for row in sonde_json("report", *options)["rows"]
            if re.fullmatch(symbol, row["symbol"] or "")]
    found = {row.get("qualifier"): row["total"] for row in rows}
    assert len(found) == len(rows)
    return found
