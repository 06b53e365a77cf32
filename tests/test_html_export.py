"""The files of `export --format html|svg` and `report --open`. test_html.py uses a browser."""

import base64
import json
import os
import re
import shutil
import zlib
from pathlib import Path
from xml.etree import ElementTree

import pytest

from made_up import HOSTILE, MS, hostile, mixed, sample, write
from support import PROGRAMS, compile_program, sonde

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


def test_svg_tells_its_filters():
    write("a", mixed({"main;a<b": 3, "main;c": 7}))
    heading = ElementTree.fromstring(sonde("export", "-f", "svg", "a", "-S", "a<b").stdout)
    assert "; filtered from 10 with --symbol 'a<b'" in "".join(heading.itertext())


def test_svg_of_nothing_is_a_valid_image():
    assert boxes_of([]) == {}


def test_the_page_holds_no_outside_text_and_may_load_nothing():
    page = sonde("export", "-f", "html", write("a", hostile(), HOSTILE[0])).stdout
    assert page.count("<script") == page.count("</script") == 3
    assert "owned" not in page and not re.search(r"https?:|\b(src|href)=", page)
    policy = re.search(r'Content-Security-Policy" content="([^"]*)', page)[1]
    assert "default-src 'none'" in policy and "unsafe" not in policy


def facts_of(*options):
    """The first section of the page's data."""
    sonde("export", "-o", "page.html", *options)
    packed = re.search(r'octet-stream">([^<]*)', Path("page.html").read_text())[1]
    data = zlib.decompress(base64.b64decode(packed))
    start = next(at for at, byte in enumerate(data) if byte < 128) + 1
    return json.JSONDecoder().raw_decode(data[start:].decode(errors="replace"))[0]


def test_the_page_is_told_every_filter_and_the_count_before_them():
    write("sonde.data", mixed({"main;a": 6, "main;b": 4}) +
          [sample(100, ["main", "wait"], period=80 * MS, event="off-cpu")])
    Path("secret").write_text("1000000000 2000000000 100 all\n")
    filters = ("--event cpu-clock --pid 100 --tid 100 --comm app --module app --symbol a "
               "--time 1,2 --elapsed 0,1 --in-span all --slower-than 1ms --no-kernel --hide x "
               "--only-module app --exclude-symbol y --max-depth 9 --no-inline")
    facts = facts_of(*filters.split(), "--markers", "secret", "--weight", "samples")
    assert (facts["filters"], facts["samples"], facts["inputSamples"]) == (filters, 6, 11)
    assert facts_of()["filters"] == ""
    facts = facts_of("--elapsed", "0.03,0.04", "--elapsed", "0.05,0.06")
    assert (facts["samples"], facts["inputSamples"]) == (2, 11), "a wait in two parts was one"
    Path("a.folded").write_text("main;work 30\nmain;rest 10\n")
    facts = facts_of("a.folded", "-S", "rest")
    assert (facts["samples"], facts["inputSamples"]) == (10, 40)


def test_source_text_is_in_the_page_only_if_asked_for_and_the_builds_own():
    def source_of(*options):
        path = str(source) if options else source.name
        [file] = [file for file in facts_of(*options)["files"] if file["path"] == path]
        return file["text"], file["whyNoText"]

    source = Path("inlined.c").resolve()
    source.write_text("/* hunter2 */" + (PROGRAMS / "inlined.c").read_text())
    sonde("record", "--", compile_program(Path("inlined").resolve(), "-g", f"-I{PROGRAMS}", source))
    assert source_of() == (None, "")
    text, _ = source_of("--with-source")
    assert "        middle();" in text.values() and "hunter2" not in str(text)
    assert Path("page.html").stat().st_mode & 0o777 == 0o600

    os.mkdir("moved")
    shutil.move(source, "moved")
    assert source_of("--with-source") == (None, "it was not found")
    assert source_of("--with-source", "--source-dir", "moved")[0] == text
    source.write_text("\n" + Path("moved/inlined.c").read_text())
    text, why = source_of("--with-source")
    assert text is None and "the version that was compiled" in why
    for command in ["export -f svg --with-source", "report --with-source",
                    "export -f html --source-dir ."]:
        assert " needs --" in sonde(*command.split(), status=2).stderr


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
