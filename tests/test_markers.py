"""Cut stacks are under one marker, and then their reason, in every reader."""

import xml.etree.ElementTree as ElementTree
from pathlib import Path

import pytest

import export_readers as readers
from made_up import sample, write
from support import sonde, sonde_json

# One stack under four stops, since readers remember where a stack led.
STOPS = {"root": 7, "copy_ended": 4, "no_unwind_info": 2, "joined": 1}
STACKS = {("f", "g"): 7, ("[cut]", "[copy_ended]", "f", "g"): 4,
          ("[cut]", "[no_unwind_info]", "f", "g"): 2, ("[inferred callers]", "f", "g"): 1}


@pytest.fixture
def recording():
    stops = [stop for stop, count in STOPS.items() for _ in range(count)]
    return write("in", [sample(i, ["f", "g"], stop=stop) for i, stop in enumerate(stops)])


@pytest.mark.parametrize("name", ["folded", "pprof", "perfetto", "firefox", "speedscope"])
def test_exports(recording, name):
    sonde("export", "-f", name, "--root", "none", "-o", name, recording)
    assert getattr(readers, f"{name}_stacks")(name) == STACKS


def test_the_tree(recording):
    def outline(*options):
        text = sonde("report", *options, recording).stdout
        return [line[17:] for line in text.split("Function, then its")[1].splitlines()[1:]]

    assert outline("--tree") == ["f", " g", "[cut]", " [copy_ended]", "  f", "   g",
                                 " [no_unwind_info]", "  f", "   g", "[inferred callers]", " f",
                                 "  g"]
    assert outline("--inverted")[:4] == ["g", " f", "  [copy_ended]", "   [cut]"]


def test_the_json_of_a_tree_has_the_stop_on_its_roots(recording):
    rows = sonde_json("report", "--tree", recording)["rows"]
    assert {row.get("stop", "root"): row["total"] for row in rows if not row["depth"]} == STOPS


def test_the_flame_graph_of_a_diff(recording):
    Path("other").write_text("f;g 7\n[cut];[too_deep];g 3\n")
    sonde("diff", "--svg", "out.svg", recording, "other")
    boxes = [(box[0].text.split("\n")[0], box[1].get("fill"))
             for box in ElementTree.parse("out.svg").findall(".//{*}g")]
    assert [name for name, fill in boxes if fill == "url(#cut)"] == ["[cut]"]
    assert {"[copy_ended]", "[too_deep]"} <= dict(boxes).keys()


def test_script_says_which_stack_is_inferred(recording):
    blocks = sonde("script", recording).stdout.strip().split("\n\n")
    assert ["[inferred callers]" in block for block in blocks] == [False] * 13 + [True]
