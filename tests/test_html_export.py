"""The files of `export --format html|svg` and `report --open`. test_html.py uses a browser."""

import os
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from made_up import HOSTILE, hostile, mixed, sample, write
from support import sonde

SVG = "{http://www.w3.org/2000/svg}"


def boxes_of(lines, *options):
    """By name: the rectangle's attributes, and the tooltip."""
    root = ElementTree.fromstring(sonde("export", "-f", "svg", write("a", lines), *options).stdout)
    assert not list(root.iter(SVG + "script"))
    boxes = {}
    for group in root.iter(SVG + "g"):
        name, detail = group.find(SVG + "title").text.split("\n")
        boxes[name] = {**group.find(SVG + "rect").attrib, "detail": detail}
    return boxes


def test_svg_boxes_are_as_wide_as_their_shares_and_lie_under_their_callers():
    boxes = boxes_of(mixed({"main;big;kernel|fault": 50, "main;big": 25, "main;small": 20}) +
                     [sample(200 + i, ["lost"], stop="copy_ended") for i in range(5)])
    whole, left = float(boxes["all"]["width"]), float(boxes["all"]["x"])
    for name, start, share, depth in [("main", 0, 95, 1), ("big", 0, 75, 2), ("small", 75, 20, 2),
                                      ("fault", 0, 50, 3), ("[cut]", 95, 5, 1),
                                      ("[copy_ended]", 95, 5, 2), ("lost", 95, 5, 3)]:
        assert 100 * (float(boxes[name]["x"]) - left) / whole == pytest.approx(start, abs=0.1)
        assert 100 * float(boxes[name]["width"]) / whole == pytest.approx(share, abs=0.1)
        assert int(boxes[name]["y"]) - int(boxes["all"]["y"]) == 18 * depth
    assert boxes["big"]["detail"] == "75.00%, 75 samples, in app"
    assert boxes["[copy_ended]"]["fill"] == "url(#cut)"
    assert boxes["fault"]["fill"][1:3] > boxes["fault"]["fill"][5:], "the kernel is orange"
    assert boxes["big"]["fill"][1:3] < boxes["big"]["fill"][5:]


def test_svg_goes_by_period_unless_told_otherwise():
    lines = [sample(0, ["long"], period=900), sample(1, ["short"], period=100)]
    assert boxes_of(lines)["long"]["detail"].startswith("90.00%")
    assert boxes_of(lines, "--weight", "samples")["long"]["detail"].startswith("50.00%")


def test_svg_keeps_hostile_names_as_text():
    assert {*HOSTILE[:3], "line\ufffdbreak", "caf\ufffd", "%s%n\ufffd"} <= set(boxes_of(hostile()))


def test_svg_of_nothing_is_a_valid_image():
    assert boxes_of([]) == {}


def test_the_page_holds_no_outside_text_and_may_load_nothing():
    page = sonde("export", "-f", "html", write("a", hostile(), HOSTILE[0])).stdout
    assert page.count("<script") == page.count("</script") == 2
    assert "owned" not in page and not re.search(r"https?:|\b(src|href)=", page)
    policy = re.search(r'Content-Security-Policy" content="([^"]*)', page)[1]
    assert "default-src 'none'" in policy and "unsafe" not in policy


def test_open_gives_the_browser_a_private_file(tmp_path):
    directory = tmp_path / "a $(b) c"
    directory.mkdir()
    environment = {**os.environ, "TMPDIR": str(directory), "BROWSER": "cp -t ."}
    write("sonde.data", mixed({"main": 5}))
    done = sonde("report", "--open", env=environment)
    [page] = directory.iterdir()
    assert page.stat().st_mode & 0o777 == 0o600 and str(page) in done.stderr
    assert Path(page.name).read_text() == sonde("export", "-f", "html").stdout

    failed = sonde("report", "--open", env={**environment, "BROWSER": "false"}, status=1)
    assert "false could not show" in failed.stderr
    assert "missing" in sonde("report", "--open", "missing", env=environment, status=1).stderr
    assert len(list(directory.iterdir())) == 2
