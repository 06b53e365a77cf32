"""The HTML report, used in a headless browser as a person would use it.

All tests run in Chromium and the main ones in Firefox. SONDE_BROWSER=firefox runs all in that.
"""

import os
import random
import re
from pathlib import Path

import pytest

from heap_support import record_heap
from made_up import HOSTILE, MS, hostile, mixed, sample, write
from support import PROGRAMS, SANITIZED, compile_program, need, read_samples, sonde, sonde_json

pytest.importorskip("selenium", reason="python3-selenium is not installed")

from page_support import Page, started  # noqa: E402
from selenium.webdriver import Keys  # noqa: E402

BROWSER = os.environ.get("SONDE_BROWSER", "chromium")
NO_BROWSER = "exported under the sanitizers; the browser runs with the plain build"


@pytest.fixture(scope="module")
def window():
    if SANITIZED:
        yield None
        return
    with started(BROWSER) as driver:
        yield Page(driver)


@pytest.fixture
def tab(window):
    yield window
    assert not window or not window.errors()


@pytest.fixture
def show(tab):
    def export_and_load(recording, *options):
        sonde("export", "-i", recording, "-o", "page.html", *options)
        if not tab:
            pytest.skip(NO_BROWSER)
        return tab.load("page.html")

    return export_and_load


@pytest.fixture(scope="module")
def two_phases(tmp_path_factory):
    """A second of parsing in one thread, and then a second of rendering in another."""
    parse = ["main;parse;lex"] * 3 + ["main;parse;parse;libc|copy"]
    render = ["main;render;libc|copy"] * 2 + ["main;render;kernel|fault"] * 2 + ["main;render"]
    lines = [sample(i, parse[i % 4].split(";"), comm="parser") for i in range(1000)]
    lines += [sample(1000 + 2 * i, render[i % 5].split(";"), tid=101, comm="renderer")
              for i in range(500)]
    path = tmp_path_factory.mktemp("page") / "page.html"
    sonde("export", "-o", path, write(path.with_name("a"), lines))
    if SANITIZED:
        pytest.skip(NO_BROWSER)
    return path


@pytest.fixture
def page(tab, two_phases):
    return tab.start(two_phases)


def test_the_table_sorts_and_leads_to_callers_and_callees(page):
    assert list(page.table().items())[:3] == [
        ("lex", ("50.0%", "50.0%")), ("copy", ("30.0%", "30.0%")), ("fault", ("13.3%", "13.3%"))]
    assert page.table()["parse"] == ("–", "66.7%"), "recursion counts once"
    page.click("th[data-key=total]")
    assert list(page.table())[:2] == ["main", "parse"]
    page.click("th[data-key=name]")
    page.click("th[data-key=name]")
    assert list(page.table()) == ["render", "parse", "main", "lex", "fault", "copy"]
    page.click("#rows tr:last-child")
    assert page.texts("#callers li") == ["55.6%parse", "44.4%render"]
    page.click("#callers button")
    assert page.text("#chosen-name") == "parse"
    assert page.texts("#callees li") == ["75.0%lex", "25.0%parse", "25.0%copy"]


def test_clicks_zoom_invert_and_focus(page):
    assert page.tooltip(0.9, 2)[:3] == [
        "render", "33.3% · 500 ms · 500 samples", "Self 6.7% · 100 ms"]
    page.frame(0.9, 2).click().perform()
    assert page.chips() == ["Zoom: render"]
    assert [page.tooltip(across, 3)[:1] for across in (0.1, 0.6, 0.9)] == [["copy"], ["fault"], []]
    page.frame(0.5, 0).click().perform()
    assert page.tooltip(0.1, 3)[0] == "lex"

    page.click("#inverted")
    assert page.tooltip(0.6, 1)[:2] == ["copy", "30.0% · 450 ms · 450 samples"]
    assert [page.tooltip(across, 2)[0] for across in (0.55, 0.75)] == ["parse", "render"]
    page.click("#rows tr:nth-child(2)")
    page.click("#focus")
    assert [page.tooltip(0.9, depth)[0] for depth in (0, 1, 2)] == ["copy", "render", "main"]


def test_search_marks_frames_and_counts_each_sample_once(page):
    plain = page.pixel(0.1, 2)
    page.press("/", "PARS")
    assert page.text("#matched") == "1 function · 66.7%" and list(page.table()) == ["parse"]
    red, green, _ = page.pixel(0.1, 2)
    assert red > green + 40 and plain[0] < plain[1]
    assert page.search("/^(lex|copy|parse)$/") == "3 functions · 80.0%"
    assert page.search("/(/") == "Not a valid pattern"
    assert page.pixel(0.1, 2) == plain and len(page.table()) == 6, "the old matches are gone"
    for query in ["/LEX/i", "lex ", " /e[x]/g "]:
        assert page.search(query) == "1 function · 50.0%", query
    for query in ["/LEX/", "/usr/lib", "l.x"]:
        assert page.search(query) == "0 functions · 0.0%", query
    page.press(Keys.ESCAPE)
    assert page.pixel(0.1, 2) == plain


def test_f_focuses_on_what_was_searched_for(page):
    page.click("#rows tr")
    page.press("/", "ren", Keys.ENTER, "f")
    assert page.chips() == ["Focus: render"]
    page.press("/", "/^c/", Keys.ENTER, "f")
    assert page.matched() and page.chips() == ["Focus: copy"]
    page.press("/", "z", Keys.ENTER, "f")
    assert page.chips() == ["Focus: copy"]


def test_dragging_selects_a_range_and_clicking_a_thread(page):
    page.drag(0.9, 0.6)
    assert page.chips() == ["1.20 s – 1.80 s"]
    assert set(page.table()) == {"main", "render", "copy", "fault"}
    assert float(page.text("#status").split()[4]) == pytest.approx(300, abs=3), "milliseconds"
    assert page.texts(".lane button :last-child") == ["0.0%", "100.0%"]
    page.point("#brush", 0.2, 9).click().perform()
    assert len(page.table()) == 6
    assert page.texts(".lane button :last-child") == ["66.7%", "33.3%"]
    page.click(".lane button")
    assert page.table()["lex"] == ("75.0%", "75.0%") and "render" not in page.table()
    page.drag(0.6, 0.9)
    assert page.is_shown("#empty") and not page.table()


def test_the_keyboard_alone_is_enough(page):
    def tab_to(selector):
        for _ in range(30):
            page.press(Keys.TAB)
            if page.texts(f"{selector}:focus"):
                return
        pytest.fail(f"Tab does not reach {selector}")

    page.click("h1")
    tab_to("#brush")
    page.press(Keys.RIGHT, Keys.RIGHT)
    assert page.chips() == ["100 ms – 200 ms"] and "render" not in page.table()
    page.press(Keys.ESCAPE)
    tab_to("#flame")
    page.press(Keys.DOWN, Keys.DOWN, Keys.RIGHT, Keys.ENTER)
    assert page.text("#status").startswith("render · 33.3%")
    assert page.chips() == ["Zoom: render"]
    page.press(Keys.ESCAPE, "i", Keys.DOWN)
    assert page.text("#status").startswith("lex · 50.0%")
    tab_to("#rows tr")
    page.press(Keys.DOWN)
    assert page.text("#chosen-name") == "copy"
    page.press("?")
    assert page.is_shown("#help")


def test_the_theme_follows_the_system_and_the_button(page):
    light = page.pixel(0.1, 1)
    red, _, blue = page.pixel(0.85, 3)
    assert light[2] > light[0] and red > blue, "user code is blue, and the kernel orange"
    page.click("#theme")
    dark = page.pixel(0.1, 1)
    assert sum(dark) < sum(light) - 200
    page.press("t")
    assert page.pixel(0.1, 1) == light and not page.address()
    with page.dark_system():
        page.reload()
        assert page.pixel(0.1, 1) == dark
    page.until(lambda: page.pixel(0.1, 1) == light)


def test_the_address_holds_the_view_for_reload_back_and_others(page):
    history = [page.seen()]
    for move in [lambda: page.drag(0.1, 0.3), lambda: page.press("c"), lambda: page.drag(0.4, 0.9),
                 lambda: page.frame(0.9, 2).click().perform(), lambda: page.press("i"),
                 lambda: page.paste("/a|&# y/"), lambda: page.press("f"),
                 lambda: page.click(".lane button"), lambda: page.click("th[data-key=name]"),
                 lambda: page.press("l")]:
        move()
        history.append(page.seen())
        assert history[-1] != history[-2]
    sent = page.address()
    page.reload()
    assert page.seen() == history[-1]
    for earlier in history[-2::-1]:
        page.go(-1)
        assert page.seen() == earlier
    page.go(sent)
    assert page.seen() == history[-1]
    page.go("view=none&threads=7.x&range=9-1&baseline=-&focus=0&zoom=%ff.zzzzz&sort=constructor"
            "&wait=0&function=__proto__")
    assert page.seen() == history[0], "what does not fit is ignored"


def test_a_zoom_outlasts_ranges_and_inverting_and_escape_undoes_one_level(page):
    page.frame(0.9, 2).click().perform()
    page.frame(0.6, 3).click().perform()
    page.drag(0.1, 0.3)
    assert page.chips()[1:] == ["Zoom (no samples): fault"]
    page.drag(0.6, 0.9)
    page.press("i")
    assert len(page.chips()) == 1
    page.press("i")
    assert page.chips()[1:] == ["Zoom: fault"] and page.tooltip(0.1, 3)[0] == "fault"
    page.click("#rows tr")
    for chips in [["Zoom: render"], []]:
        page.press(Keys.ESCAPE)
        assert page.chips()[1:] == chips and page.chips()
    page.press(Keys.ESCAPE)
    assert not page.chips() and page.texts("#rows tr:focus"), "though the rows are new"
    page.frame(0.9, 2).click().perform()
    page.find("#filters button").send_keys(Keys.ESCAPE)
    assert not page.chips() and page.texts("#flame:focus")


def test_two_ranges_are_compared_by_shares(page):
    page.drag(0.1, 0.3)
    page.click("#compare")
    assert page.chips()[0].startswith("Baseline: ") and "again" in page.text("#compared")
    page.go("baseline=0-1&range=1-2")
    assert page.table() == {
        "lex": ("−75.0", "−75.0"), "fault": ("+40.0", "+40.0"), "render": ("+20.0", "+100.0"),
        "copy": ("+15.0", "+15.0"), "parse": ("0.0", "−100.0"), "main": ("0.0", "0.0")}
    assert list(page.table())[:4] == ["lex", "fault", "render", "copy"]
    assert page.tooltip(0.5, 2)[1].startswith("0.0% → 100.0% (+100.0)")
    (red, _, blue), same = page.pixel(0.5, 2), page.pixel(0.5, 1)
    assert red > blue + 40 and max(same) - min(same) < 15
    page.click("#swap")
    assert page.table()["lex"][0] == "+75.0" and page.tooltip(0.4, 2)[0] == "parse"
    page.go("baseline=0-0.0055&range=0.5-1")
    assert "within noise" in page.text("#chosen-facts") and not page.texts(".grew, .shrank")


@pytest.mark.skipif(BROWSER == "firefox", reason="all the tests are run in it")
def test_the_main_moves_work_in_firefox(two_phases):
    with started("firefox") as driver:
        page = Page(driver).load(two_phases)
        page.frame(0.9, 2).click().perform()
        page.drag(0.1, 0.3)
        page.press("c")
        page.drag(0.6, 0.9)
        assert page.search("/^FAULT/i").startswith("1 function")
        assert page.chips()[2] == "Zoom: render" and page.table()["fault"][0].startswith("+")
        assert page.pixel(0.6, 3)[0] > page.pixel(0.6, 3)[1] + 40, "the match is marked"
        seen = page.seen()
        page.reload()
        assert page.seen() == seen
        page.go(-1)
        assert len(page.table()) == 6 and not page.errors()


def test_a_pattern_that_takes_for_ever_is_given_up(show):
    page = show(write("a", mixed({"main;" + "a" * 60: 3})))
    # The page's timers are held, so its limit is reached when the test says so.
    page.driver.execute_script("window.setTimeout = (...call) => { if (call[1] > 1000) "
                               "window.limit = call; }")
    page.paste("/(.*)*x$/")
    page.until(lambda: page.driver.execute_script("return Boolean(window.limit)"))
    assert page.text("#matched") == "Searching…"
    page.driver.execute_script("const [act, , ...rest] = window.limit; act(...rest)")
    assert page.text("#matched") == "That pattern takes too long"
    assert page.search("/^m/") == "1 function · 100.0%"


def test_a_file_that_is_cut_or_changed_says_so(tab, two_phases):
    whole = two_phases.read_text()
    data = whole.index("octet-stream") + 100
    for text, said in [(whole[:whole.index("</style>")], "is cut short"),
                       (whole[:-100], "is cut short"),
                       (whole[:data] + whole[data + 4:], "its data is damaged")]:
        path = Path(f"{len(text)}.html")
        path.write_text(text)
        tab.path = None
        tab.driver.get(path.resolve().as_uri())
        tab.until(lambda: tab.texts("body.unreadable"))
        assert said in tab.text("body")
    tab.errors()


def test_filters_and_a_cut_recording_are_told_at_the_top(show):
    lines = mixed({"main;work": 9000, "main;malloc": 1000}) + mixed({"main;late": 5})
    whole = write("a", lines).read_bytes()
    Path("a").write_bytes(whole[:-60])
    page = show("a", "-S", "malloc", "--hide", "std::*", "--no-kernel")
    assert page.texts("#notices li") == [
        "The recording is cut short: its writer did not finish. The rest of the run is missing.",
        "Filtered with --symbol malloc --hide 'std::*' --no-kernel: 1,000 of 10,000 samples. "
        "Shares are of these."]
    assert "10,000 taken" in page.text("#trust")


def test_hundreds_of_threads_are_usable_on_a_phone_too(show):
    lines = [sample(3 * tid + i, ["main", f"lib{tid % 7}.so|work_of_{tid}_with_a_long_name"],
                    tid=tid, comm=f"clang++worker{tid % 100}")
             for tid in range(200, 600) for i in range(3)]
    lines += [sample(600, ["main", "kernel|wait"], event="off-cpu"),
              sample(601, ["libjit.so|orphan"], stop="no_unwind_info", tid=200)]
    page = show(write("a", lines), "--hide", "some::function::that::has::a::long::name*")
    assert page.text("#overview").endswith("401 threads") and len(page.texts(".lane")) == 40
    page.go("range=1.1935-1.2")
    assert page.texts(".lane .tid")[:3] == ["598", "599", "597"], "the busiest in the range"
    assert page.texts(".lane button :last-child")[:3] == ["100.0%", "42.9%", "42.9%"]
    page.go("threads=245")
    assert page.texts(".lane [aria-pressed=true] .tid") == ["245"]
    assert list(page.table()) == ["work_of_245_with_a_long_name", "main"]
    page.click(".lane.all button")
    assert not page.chips()

    with page.narrowed(390):
        page.find("#flame").send_keys(Keys.DOWN, Keys.DOWN, Keys.ENTER)
        assert "long_name" in page.text("#status")
        assert page.driver.execute_script(
            """return [...document.querySelectorAll("html, footer, .toolbar, #status, .lane .clip")]
                   .filter((e) => e.scrollWidth > e.clientWidth).map((e) => e.textContent)""") == []
        assert page.find("#legend").rect["height"] < 4 * page.find("#legend li").rect["height"]


def test_each_view_has_its_own_name_and_legend(show):
    page = show(write("a", [sample(0, ["main", "libm.so|cos"]),
                            sample(5, ["main", "libc.so|read"], event="off-cpu"),
                            sample(9, ["main", "kernel|schedule"], event="sched:sched_switch"),
                            sample(9, ["main"], period=1536, event="cpu-clock|64")]))
    assert page.texts("#views button") == [
        "cpu-clock", "off-cpu", "sched:sched_switch", "cpu-clock (2)", "on + off CPU"]
    assert set(page.texts("#legend li")) == {"app", "libm.so"}
    colour = page.pixel(0.5, 1)
    page.click("#views :nth-child(2)")
    assert set(page.texts("#legend li")) == {"app", "libc.so", "waits, in lanes"}
    assert page.pixel(0.5, 1) == colour, "a module keeps its hue"
    page.go("view=cpu-clock+(2)")
    assert page.text("#status") == "all · 100.0% · 1.5 KiB · 1 sample", "bytes under any name"


def test_the_heap_is_drawn_beside_the_rss_and_a_range_shows_what_grew(show, allocations):
    record_heap(allocations, "phases")
    page = show("sonde.data")
    assert page.texts("#views button") == ["alloc", "live", "peak", "growth"]
    assert page.texts("#heap-top") == ["8.0 MiB"] and page.is_shown("#heap-canvas")
    page.click("#views button:nth-child(3)")
    assert page.table()["middle"] == ("62.5%", "62.5%")
    page.drag(0.001, 1.005)
    assert page.texts("#views [aria-pressed=true]") == ["growth"]
    assert page.table()["late"] == ("100.0%", "100.0%")


@pytest.mark.parametrize("event, time_ms", [("off-cpu", 1000), ("sched:sched_switch", 250)])
def test_events_and_waits_can_be_chosen(show, event, time_ms):
    lines = [sample(i, ["main", "work"]) for i in range(250)]
    lines += [sample(time_ms, ["main", "wait"], period=750 * MS, event=event),
              sample(1000, ["main", "touch"], period=7, event="page-faults")]
    page = show(write("a", lines))
    assert page.texts("#views button") == ["cpu-clock", "off-cpu", "page-faults", "on + off CPU"]
    assert list(page.table()) == ["work", "main"]
    page.click("#views :nth-child(3)")
    assert page.text("#status") == "all · 100.0% · 7 · 1 sample"
    page.click("#views :nth-child(4)")
    assert page.table()["wait"][0] == "75.0%"
    page.drag(0.001, 0.5)
    assert float(page.table()["wait"][0][:-1]) == pytest.approx(50, abs=1), "a part of the wait"


def test_states_lead_from_a_wait_to_its_waker(show):
    fields = {"runnable_ns": (1, 200 * MS), "waker_pid": (0, 100), "waker_tid": (0, 101)}
    ended = [f"={name}\t{unit}\t{value}" for name, (unit, value) in fields.items()]
    lines = [sample(i, ["main", "work"]) for i in range(200)]
    lines += [sample(200 + i, ["main", "hold"], tid=101, comm="holder") for i in range(100)]
    head = sample(500, [], period=300 * MS, event="off-cpu")
    lines += ["\t".join([head, *ended, "main", "take"]),
              sample(1000, ["main", "nap"], period=500 * MS, event="off-cpu")]
    page = show(write("a", lines))
    strip = [page.driver.execute_script(
        """const canvas = document.querySelector("#lanes canvas");
           return [...canvas.getContext("2d")
               .getImageData(canvas.width * arguments[0], canvas.height - 2, 1, 1).data]""", across)
             for across in (0.1, 0.25, 0.4, 0.8)]
    assert strip[1] == strip[3] and len(set(map(tuple, strip))) == 3, "running, blocked, runnable"
    page.point("#brush", 0.25, 12).click().perform()
    waited, woken, after = page.texts("#wait p")
    assert "waited 300" in waited and "take < main" in waited and "101" in woken
    assert after == "after hold < main"
    page.click("#wait button")
    assert list(page.table()) == ["hold", "main"]


def test_cut_stacks_blind_spots_and_losses_are_told(show):
    cut = [sample(500 + i, ["libjit.so|orphan"], stop="no_unwind_info") for i in range(40)]
    page = show(write("a", mixed({"main;Perl_pp_add": 60}) + cut + ["lost\t1234"]))
    assert page.text("#trust-open") == "60.0% complete stacks · 60% interpreter · 1,234 lost"
    assert page.tooltip(0.8, 1)[0] == "[cut]"
    name, _, _, reason = page.tooltip(0.8, 2)
    assert name == "[no_unwind_info]" and reason.startswith("Not a function: code has neither")
    page.click("#trust-open")
    assert page.is_shown("#trust")
    for words in ["no_unwind_info in libjit.so", "Remedy: build it with", "Perl's interpreter",
                  "Remedy: use a profiler for Perl"]:
        assert words in page.text("#trust")


def test_hostile_names_stay_text(show):
    page = show(write("a", hostile(), HOSTILE[0]))
    assert page.driver.title == f"{HOSTILE[0]} · Sonde" and not page.texts("img")
    assert {HOSTILE[0], HOSTILE[1], "line\ufffdbreak", "__proto__"} <= set(page.table())
    assert {"caf\ufffd", HOSTILE[1]} <= set(page.texts(".lane .clip"))
    assert page.tooltip(0.05, 2)[0] == HOSTILE[0]
    page.search("alert(1")
    assert list(page.table()) == [HOSTILE[1]]
    assert not page.texts("img") and len(page.texts("script")) == 2


def test_the_policy_stops_a_script_that_is_not_the_pages_own(tab, two_phases):
    Path("a.html").write_text(two_phases.read_text() + "<script>document.body.id = 'ran'</script>")
    page = tab.load("a.html")
    assert not page.texts("#ran")
    assert "Content Security Policy" in page.errors()[0].replace("-", " ")


def test_names_are_those_of_report_and_search_goes_by_them(show):
    template = "ns::Box<" + "std::pair<int, long>, " * 80 + "int>::put(clang::Sema&)"
    # Each name, as it is shown, and its part that is the last to give way.
    names = [(template, "ns::Box::put", "::put"),
             ("clang::Sema::f(a::b)", "clang::Sema::f(a::b)", "::f(a::b)"),
             ("clang::Sema::f(int)", "clang::Sema::f(int)", "::f(int)"),
             ("long ns::g<int>()", "long ns::g<int>()", "::g<int>()"),
             ("long g<char>()", "g", "g"),
             ("long ns::g<bool>()", "long ns::g<bool>()", "::g<bool>()"),
             ("ns::operator<(A, A)", "ns::operator<", "::operator<"),
             ("<T as core::fmt::Debug>::fmt", "<T as core::fmt::Debug>::fmt", "::fmt"),
             ("work (app.py:40)", "work (app.py:40)", "work (app.py:40)"),
             ("py::run:/a/app.py", "py::run:/a/app.py", "::run:/a/app.py"),
             ("app.py:40", "app.py:40", "app.py:40"), ("f.isra.0", "f.isra.0", "f.isra.0"),
             ("net/http.(*conn).serve", "net/http.(*conn).serve", ".serve"),
             ("java.util.HashMap.<init>", "java.util.HashMap.<init>", ".<init>"),
             ("main.<locals>.<lambda>", "main.<locals>.<lambda>", ".<lambda>"),
             ("lib/libz.so.1.2|0x3f20", "libz.so.1.2+0x3f20", "+0x3f20")]
    page = show(write("a", mixed({name: 100 if name == template else 1 for name, _, _ in names})))
    assert (dict(zip(page.table(), page.texts("#rows .name :last-child"))) ==
            {shown: own for _, shown, own in names})
    report = sonde("report", "a").stdout
    assert all(re.search(rf" {re.escape(shown)}( |$)", report, re.M) for _, shown, _ in names)

    tooltip = page.tooltip(0.1, 1)
    assert tooltip[0] == "ns::Box::put" and tooltip[-1].startswith("ns::Box<std::pair")
    assert page.text("#chosen-whole") == template
    assert page.search("Sema") == "2 functions · 1.7%", "and not by a hidden parameter"
    for query, found in [("libz.so.1.2+0x3f20",) * 2, (template, "ns::Box::put")]:
        assert page.search(query) and list(page.table()) == [found]
    assert page.driver.execute_script("return arguments[0].map((name) => fitName(name, 13))", [
        "work (app.py:40)", "java.util.Map.<clinit>", "a::Pass::run(llvm::Module&)",
        "unsigned long churn<int>(int)"]) == [
            "work (app.py…", "Map.<clinit>", "a::Pass::run…", "churn<int>(i…"]


@pytest.mark.parametrize("lines, functions", [
    ([], []), ([sample(0, ["main"])], ["main"]), ([sample(None, ["main"], period=0)] * 2, ["main"]),
    ([sample(0, [], stop="not_requested")], ["[not_requested]"]),
    ([sample(0, ["down"] * 20000)], ["down"])],
    ids=["empty", "one sample", "no times or periods", "no frames", "deep"])
def test_odd_recordings_draw(show, lines, functions):
    page = show(write("a", lines))
    page.go("inverted=1")
    assert list(page.table()) == functions


def test_a_profile_with_too_many_stacks_keeps_self_and_says_what_it_left_out(show):
    rng = random.Random(0)
    leaves = ["app|leaf|a.c:7"] * 4 + ["app|leaf|a.c:9"]
    tail = "".join(f"\t{i}" for i in range(60))
    lines = [sample(i, ["main", "common"]) if i % 2 else
             sample(i, ["app|main|a.c:2", f"a{rng.randrange(200)}", f"b{rng.randrange(999)}"]) +
             f"{tail}\t{leaves[i % 5]}" for i in range(38000)]
    page = show(write("a", lines))
    table = page.table()
    assert table["leaf"] == table["common"] == ("50.0%", "50.0%") and table["main"][1] == "100.0%"
    assert "rare callers left out" in page.text("#trust-open")
    page.go("search=leaf&lines=1")
    assert page.texts("#line-rows td") == ["40.0%", "", "7", "", "10.0%", "", "9", ""]
    assert "lines of calls are left out" in page.text("#lines-remark")


def test_lines_follow_the_range_and_an_address_leads_to_a_deep_zoom(show):
    down = ["app|walk|/src/a.c:5"] * 100
    page = show(write("a", [sample(i, [*down, "app|walk|/src/a.c:8"]) for i in range(30)] +
                      [sample(30 + i, [*down, "app|walk|/src/b.h:3", "end"]) for i in range(60)] +
                      [sample(90 + i, ["walk"]) for i in range(10)]))
    page.go("search=walk&lines=1")
    assert page.texts("#line-rows tr") == [
        "a.c", "90.0%5", "30.0%30.0%8", "b.h", "60.0%3", "No line", "10.0%10.0%"]
    assert "--with-source" in page.text("#lines-remark")
    page.go("search=walk&lines=1&range=0-0.02")
    assert page.texts("#line-rows tr") == ["a.c", "100.0%5", "100.0%100.0%8"]

    page.go("search=end")
    page.press("f")
    [end] = re.findall(r"focus=(\w+)", page.address())
    page.press(Keys.ESCAPE, "i")
    page.frame(0.1, 2).click().perform()
    [walk] = re.findall(rf"zoom={end}(\w+)", page.address())
    page.go(f"zoom={walk * 101}{end}")
    assert page.chips() == ["Zoom: end"]
    assert page.driver.execute_script(
        """const {scrollTop, clientHeight} = document.getElementById("flame");
           return scrollTop < 102 * 20 && scrollTop + clientHeight >= 103 * 20""")


def test_a_real_recording_agrees_with_report(show):
    need("sqlite3")
    sonde("record", "--", "sqlite3", ":memory:", "WITH RECURSIVE c(x) AS "
          "(SELECT 1 UNION ALL SELECT x + 1 FROM c WHERE x < 500000) SELECT sum(x) FROM c")
    page = show("sonde.data", "--weight", "samples")
    rows = sonde_json("report")["rows"]
    whole = sum(row["self"] for row in rows)
    [row] = [row for row in rows if row["symbol"] == "sqlite3VdbeExec"]
    page.search("sqlite3VdbeExec")
    shown = [float(cell.strip("%–") or 0) for cell in page.table()["sqlite3VdbeExec"]]
    assert shown == pytest.approx([100 * row[key] / whole for key in ("self", "total")], abs=0.051)


def test_folded_stacks_draw_without_a_timeline(show):
    Path("a.folded").write_text("main;work 30\nmain;rest 10\n")
    page = show("a.folded")
    assert page.table()["work"] == ("75.0%", "75.0%") and not page.is_shown("#timeline")
    assert page.text("#overview") == "40 samples"


def test_inlined_frames_are_told_apart_and_functions_have_their_lines(show):
    sonde("record", "--", compile_program(Path("inlined").resolve(), "-g", "inlined.c"))
    page = show("sonde.data", "--weight", "samples", "--with-source")
    page.search("hidden")
    page.press("f")
    called, inlined = page.tooltip(0.1, 0), page.tooltip(0.1, 1)
    assert called[0] == "hidden" and called[-1].startswith("/")
    assert inlined[0] == "middle" and inlined[-1].startswith("inlined · /")
    page.search("")
    assert sum(page.pixel(0.5, 1)) > sum(page.pixel(0.5, 0)) + 20, "it is paler"

    source = ["", *(PROGRAMS / "inlined.c").read_text().splitlines()]
    stacks = [[(frame["symbol"], frame["line"]) for frame in one["frames"]]
              for one in read_samples("sonde.data")]
    page.press("l")
    for function in ["hidden", "middle", "innermost"]:
        page.search(function)
        cells = page.texts("#line-rows td")
        rows = {int(cells[i + 2]): cells[i:i + 4] for i in range(0, len(cells), 4) if cells[i + 2]}
        assert {line for stack in stacks for name, line in stack if name == function} <= set(rows)
        for line, (own, total, _, text) in rows.items():
            counts = [sum((function, line) in stack[:depth] for stack in stacks)
                      for depth in (1, None)]
            assert [float(cell.strip("%") or 0) for cell in (own, total)] == pytest.approx(
                [100 * count / len(stacks) for count in counts], abs=0.051)
            assert text.strip() == source[line].strip()
    assert "    sink = sink" in page.text("#line-rows"), "indented as in the file"


def test_spans_have_a_lane_that_leads_to_the_longest(show):
    lines = [sample(ms, ["main", "slow" if 300 <= ms < 400 else "fast"]) for ms in range(1000)]
    lines += [sample(ms, ["main", "other"], tid=101) for ms in range(1000)]
    first = read_samples(write("a", lines))[0]["time_ns"]
    Path("m").write_text("".join(f"{first + start * MS} {first + end * MS} 100 <b>get\n"
                                 for start, end in [(302, 398), (600, 620), (700, 701)]))
    page = show("a", "--markers", "m")
    assert page.texts("#span-lanes button span") == ["<b>get", "3", "96.0 ms"]
    page.click("#span-lanes button")
    assert set(page.table()) == {"main", "slow"}
    page.click("#span-lanes button")
    assert set(page.table()) == {"main", "fast"}
