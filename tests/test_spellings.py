"""Other tools' spellings are taken. Sonde has no second name of its own for anything."""

import pytest
from endings import assert_one_line
from support import sonde, sonde_json


@pytest.mark.parametrize("words, cause", [
    ("reach order --linker lld", "unknown option --linker"),
    ("record --frequency 99 true", "unknown option --frequency"),
    ("record --stacks true", "unknown option --stacks"),
    ("record --=99 true", "unknown option --"),
    ("annotate --function main", "unknown option --function"),
    ("report --sort total", "'total' is not one of"),
    ("report --sort self", "'self' is not one of"),
])
def test_names_that_only_repeated_another_are_gone(words, cause):
    assert_one_line(sonde(*words.split(), status=2), cause)


def test_the_letters_of_perf_and_simpleperf_stay(scenes):
    sonde("record", "-g", "-f", 500, scenes, "chain")
    assert " at 500 Hz" in sonde("info").stdout
    assert sonde_json("annotate", "-s", "leaf") == sonde_json("annotate", "leaf")
