"""The manual and the man pages' examples name only commands, options and pages that exist."""

import re

from support import ROOT, commands, sonde

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_examples_use_real_options():
    known, uses = set(commands()), set()
    for page in [*PAGES, *ROOT.glob("packaging/man/*.roff")]:
        text = page.read_text().replace("\\-", "-").replace("\\f", "`")
        for call in re.findall(r"(?:^ *|`B?|[|&$] )sonde ([a-z][^`|&#\n]*)", text, re.M):
            words = call.split(" -- ")[0].split()
            command = tuple(words[:2] if tuple(words[:2]) in known else words[:1])
            uses |= {(command, word) for word in words if re.fullmatch(r"-\w|--[\w-]+", word)}
            assert command in known or command[0] in ("complete", "man-page"), f"{page}: {call}"
    assert len(uses) > 50
    helps = {command: sonde(*command, "--help").stdout for command in {use[0] for use in uses}}
    for command, option in uses:
        if re.search(rf"^  (-\w, |    )?{option}[ ,[]", helps[command], re.M):
            continue
        # The first is taken for the option's value, if it has one.
        assert "unknown option" not in sonde(*command, option, "-h", "-h", status=None).stderr


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_links_lead_somewhere():
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page} links to {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-")
                                  for text in headings], f"{page} links to {path}#{anchor}"


def test_the_code_and_the_man_pages_name_only_pages_that_exist():
    sources = [*ROOT.glob("src/**/*.[ch]"), *ROOT.glob("tests/*.py"), *ROOT.glob("bench/*.py")]
    named = {name for path in sources
             for name in re.findall(r"docs/([\w-]+\.md)", path.read_text())}
    named |= {name.replace("\\", "") for path in ROOT.glob("packaging/man/*")
              for name in re.findall(r"^\.IR (\S+\.md)", path.read_text(), re.M)}
    assert len(named) > 10 and named <= {page.name for page in PAGES}
