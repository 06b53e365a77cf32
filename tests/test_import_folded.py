"""Folded stacks, as people save them."""

from pathlib import Path

import pytest

from support import ROOT, sonde, sonde_json

PLAIN = "main;idle 2\nmain;std::map<int, int>::at(int const&) 7\nmain;thread 1;run 3\n"


def refold(text, *options):
    Path("in").write_bytes(text.encode())
    done = sonde("export", "-f", "folded", "in", *options)
    return sorted(done.stdout.splitlines()), done.stderr


@pytest.mark.parametrize("text", [
    PLAIN, PLAIN.rstrip(), "\ufeff" + PLAIN, PLAIN.replace("\n", "\r\n"),
    PLAIN.replace("\n", "\r"), PLAIN.replace("\n", "  \n\n"),
    "# from perf 6\n// a;b 1\n" + PLAIN + "never;hit 0\n",
    PLAIN.replace(" 7", "\t7.0"), PLAIN.replace("idle 2", "idle 1\nmain;idle; 1")])
def test_spellings_of_one_profile_agree(text):
    assert refold(text) == (sorted(PLAIN.splitlines()), "")


@pytest.mark.parametrize("count", ["", "-3", "1,234", "12x", "0x10", "nan", "inf"])
def test_a_line_with_a_bad_count_is_skipped_aloud(count):
    lines, message = refold(f"{PLAIN}main;odd {count}\n")
    assert lines == sorted(PLAIN.splitlines())
    assert "in: skipped 1 of its lines, from line 4" in message


def test_fractions_keep_their_shares():
    lines, message = refold("a;b 0.25\na;c 1.5\n", "--weight", "period")
    assert lines == ["a;b 250000", "a;c 1500000"] and "fractions" in message


def test_a_large_count_is_one_sample():
    assert refold("a;b 9007199254740993\n")[0] == ["a;b 9007199254740993"]


@pytest.mark.parametrize("root", ["", "worker 1;"])
@pytest.mark.parametrize("cut", ["[cut];", ""], ids=["with [cut]", "the reason alone"])
def test_the_markers_of_cut_stacks_come_back(root, cut):
    lines = [root + stack for stack in ("[cut];[copy_ended];f;g 4", "[inferred callers];f 5",
                                        "[unknown];main 1", "main;f 2")]
    assert refold("\n".join(lines).replace("[cut];", cut))[0] == lines
    assert sonde_json("info", "in")["stops"] == {"copy_ended": 4, "joined": 5, "unknown": 3}


def test_the_share_of_cut_stacks_is_of_all_lines():
    Path("in").write_text("main;f 90\n[cut];[copy_ended];f 10\n")
    text = sonde("report", "in").stdout
    assert "10.0% of stacks are cut and 90.0% of unknown completeness" in text
    assert " 10.0% copy_ended" in text


@pytest.mark.parametrize("text", [
    (ROOT / "LICENSE").read_bytes(), (ROOT / "src/base/file.c").read_bytes(), b"hello\n", b"\n\n",
    b"# nothing 1\n", b"name;count\na;1\n", b"Chapter one 1\n", b"width = 80\nheight = 24\n",
    b"a;b 1\n\0\0", PLAIN.encode("utf-16")], ids=range(10))
def test_other_text_is_no_recording(text):
    Path("in").write_bytes(text)
    message = sonde("report", "in", status=1).stderr
    assert "in is no recording" in message and message.count("\n") == 1


@pytest.mark.parametrize("text", ["a;" * 100001 + "a 1", "a;b 1e30", "a;b 9e18\na;c 9e18"],
                         ids=["depth", "count", "total"])
def test_input_past_a_limit_is_refused(text):
    assert "the limit" in sonde("report", "-i", "-", input=text, status=1).stderr


@pytest.mark.parametrize("call", ["report one", "info one", "diff one one", "export -f svg one"])
def test_one_sample_is_not_plural(call):
    Path("one").write_text("main 1\n")
    text = sonde(*call.split()).stdout
    assert "1 sample" in text and "1 samples" not in text and "1 functions" not in text


@pytest.mark.parametrize("perfs, own", [
    ("-n -f --stdio --sort overhead,sym -g none", "--sort symbol"), ("-g caller", "--tree"),
    ("-g graph,20,callee", "--inverted --percent-limit 20")])
def test_report_takes_perfs_spellings(perfs, own):
    Path("plain").write_text(PLAIN)
    assert (sonde("report", *perfs.split(), "plain").stdout
            == sonde("report", *own.split(), "plain").stdout)
