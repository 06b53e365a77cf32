"""The HTML report, used in headless Chromium as a person would use it."""

import random
import sys
from pathlib import Path

import pytest

from heap_support import record_heap
from made_up import HOSTILE, MS, hostile, mixed, sample, write
from support import (ROOT, SANITIZED, WORKLOADS, compile_program, need, read_samples, sonde,
                     sonde_json)

pytest.importorskip("selenium", reason="python3-selenium is not installed")
sys.path.append(str(ROOT / "bench"))

import browser  # noqa: E402
from selenium.webdriver import ActionChains, Keys  # noqa: E402

ROW_HEIGHT = 20


class Page:
    def __init__(self, driver):
        self.driver = driver

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def texts(self, selector):
        return self.driver.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)",
            selector)

    def text(self, selector):
        return self.texts(selector)[0]

    def table(self):
        """In order, by name: self and total."""
        cells = self.texts("#rows td")
        return {cells[i + 2]: tuple(cells[i:i + 2]) for i in range(0, len(cells), 4)}

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()

    def point(self, selector, across, down, actions=None):
        """Move to a part of an element's width, so many pixels below its top."""
        box = self.find(selector).rect
        actions = actions or ActionChains(self.driver, duration=0)
        actions.w3c_actions.pointer_action.move_to_location(
            round(box["x"] + across * box["width"]), round(box["y"] + down))
        actions.w3c_actions.key_action.pause()
        return actions

    def frame(self, across, depth):
        return self.point("#flame-canvas", across, (depth + 0.5) * ROW_HEIGHT)

    def tooltip(self, across, depth):
        self.frame(across, depth).perform()
        return self.texts("#tooltip:not([hidden]) > *")

    def drag(self, start, end):
        self.point("#brush", end, 9, self.point("#brush", start, 9).click_and_hold()) \
            .release().perform()

    def pixel(self, across, depth):
        """Red, green and blue, above the text of a frame."""
        return self.driver.execute_script(
            """const canvas = document.getElementById("flame-canvas");
               const [x, y] = [canvas.width * arguments[0], arguments[1]];
               return [...canvas.getContext("2d").getImageData(x, y, 1, 1).data.slice(0, 3)]""",
            across, depth * ROW_HEIGHT + 2)


@pytest.fixture(scope="module")
def driver():
    if SANITIZED:
        yield None
        return
    need(*browser.TOOLS)
    # A zoom then takes no time, so that a test need not wait for it.
    with browser.start("--force-prefers-reduced-motion") as started:
        yield started


@pytest.fixture
def show(driver):
    def export_and_load(recording, *options):
        sonde("export", "--format", "html", "-i", recording, "-o", "page.html", *options)
        if not driver:
            pytest.skip("exported under the sanitizers; the browser runs with the plain build")
        browser.load(driver, Path("page.html"))
        return Page(driver)

    yield export_and_load
    # Exceptions and breaches of the security policy end up here.
    if driver:
        assert not [line for line in driver.get_log("browser") if line["level"] == "SEVERE"]


@pytest.fixture
def page(show):
    """A second of parsing in one thread, and then a second of rendering in another."""
    parse = ["main;parse;lex"] * 3 + ["main;parse;parse;libc|copy"]
    render = ["main;render;libc|copy"] * 2 + ["main;render;kernel|fault"] * 2 + ["main;render"]
    lines = [sample(i, parse[i % 4].split(";"), comm="parser") for i in range(1000)]
    lines += [sample(1000 + 2 * i, render[i % 5].split(";"), tid=101, comm="renderer")
              for i in range(500)]
    return show(write("a", lines))


def test_the_heap_is_drawn_beside_the_rss_and_a_range_shows_what_grew(show, allocations):
    record_heap(allocations, "phases")
    page = show("sonde.data")
    assert page.texts("#views button") == ["alloc", "live", "peak", "growth"]
    assert page.texts("#heap-top") == ["8.0 MiB"] and page.find("#heap-canvas").is_displayed()
    page.find("#views button:nth-child(3)").click()
    assert page.table()["middle"] == ("62.5%", "62.5%")
    page.drag(0.001, 0.999)
    assert page.texts("#views [aria-pressed=true]") == ["growth"]
    assert page.table()["late"] == ("100.0%", "100.0%")


def test_the_table_sorts_and_leads_to_callers_and_callees(page):
    assert list(page.table().items())[:3] == [
        ("lex", ("50.0%", "50.0%")), ("copy", ("30.0%", "30.0%")), ("fault", ("13.3%", "13.3%"))]
    assert page.table()["parse"] == ("–", "66.7%"), "recursion counts once"
    page.find("th[data-key=total]").click()
    assert list(page.table())[:2] == ["main", "parse"]
    page.find("th[data-key=name]").click()
    page.find("th[data-key=name]").click()
    assert list(page.table()) == ["render", "parse", "main", "lex", "fault", "copy"]
    page.find("#rows tr:last-child").click()
    assert page.texts("#callers li") == ["55.6%parse", "44.4%render"]
    page.find("#callers button").click()
    assert page.text("#chosen-name") == "parse"
    assert page.texts("#callees li") == ["75.0%lex", "25.0%parse", "25.0%copy"]


def test_clicks_zoom_invert_and_focus(page):
    assert page.tooltip(0.9, 2)[:3] == [
        "render", "33.3% · 500 ms · 500 samples", "Self 6.7% · 100 ms"]
    page.frame(0.9, 2).click().perform()
    assert page.texts("#filters button") == ["Zoom: render"]
    assert [page.tooltip(across, 3)[:1] for across in (0.1, 0.6, 0.9)] == [["copy"], ["fault"], []]
    page.frame(0.5, 0).click().perform()
    assert page.tooltip(0.1, 3)[0] == "lex"

    page.find("#inverted").click()
    assert page.tooltip(0.6, 1)[:2] == ["copy", "30.0% · 450 ms · 450 samples"]
    assert [page.tooltip(across, 2)[0] for across in (0.55, 0.75)] == ["parse", "render"]
    page.find("#rows tr:nth-child(2)").click()
    page.find("#focus").click()
    assert [page.tooltip(0.9, depth)[0] for depth in (0, 1, 2)] == ["copy", "render", "main"]


def test_search_marks_frames_and_counts_each_sample_once(page):
    plain = page.pixel(0.1, 2)
    page.find("#search").send_keys("PARS")
    assert page.text("#matched") == "1 function · 66.7%" and list(page.table()) == ["parse"]
    red, green, _ = page.pixel(0.1, 2)
    assert red > green + 40 and plain[0] < plain[1]
    page.press(Keys.ESCAPE, "/", "/^(lex|copy|parse)$/")
    assert page.text("#matched") == "3 functions · 80.0%"
    page.press(Keys.ESCAPE, "/", "/(/")
    assert page.text("#matched") == "Not a valid pattern"
    page.press(Keys.ESCAPE)
    assert page.pixel(0.1, 2) == plain


def test_dragging_selects_a_range_and_clicking_a_thread(page):
    page.drag(0.9, 0.6)
    assert page.texts("#filters button") == ["1.20 s – 1.80 s"]
    assert set(page.table()) == {"main", "render", "copy", "fault"}
    assert float(page.text("#status").split()[4]) == pytest.approx(300, abs=3), "milliseconds"
    page.point("#brush", 0.2, 9).click().perform()
    assert len(page.table()) == 6
    page.find(".lane button").click()
    assert page.table()["lex"] == ("75.0%", "75.0%") and "render" not in page.table()
    page.drag(0.6, 0.9)
    assert page.find("#empty").is_displayed() and not page.table()


def test_the_keyboard_alone_is_enough(page):
    def tab_to(selector):
        for _ in range(30):
            page.press(Keys.TAB)
            if page.texts(f"{selector}:focus"):
                return
        pytest.fail(f"Tab does not reach {selector}")

    tab_to("#brush")
    page.press(Keys.RIGHT, Keys.RIGHT)
    assert page.texts("#filters button") == ["100 ms – 200 ms"] and "render" not in page.table()
    page.press(Keys.ESCAPE)
    tab_to("#flame")
    page.press(Keys.DOWN, Keys.DOWN, Keys.RIGHT, Keys.ENTER)
    assert page.text("#status").startswith("render · 33.3%")
    assert page.texts("#filters button") == ["Zoom: render"]
    page.press(Keys.ESCAPE, "i", Keys.DOWN)
    assert page.text("#status").startswith("lex · 50.0%")
    tab_to("#rows tr")
    page.press(Keys.DOWN)
    assert page.text("#chosen-name") == "copy"
    page.press("?")
    assert page.find("#help").is_displayed()


def test_the_theme_follows_the_system_and_the_button(page):
    light = page.pixel(0.1, 1)
    red, _, blue = page.pixel(0.85, 3)
    assert light[2] > light[0] and red > blue, "user code is blue, and the kernel orange"
    page.find("#theme").click()
    dark = page.pixel(0.1, 1)
    assert sum(dark) < sum(light) - 200
    page.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {
        "features": [{"name": "prefers-color-scheme", "value": "dark"}]})
    browser.load(page.driver, Path("page.html"))
    followed = page.pixel(0.1, 1)
    page.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": []})
    assert followed == dark


@pytest.mark.parametrize("event, time_ms", [("off-cpu", 1000), ("sched:sched_switch", 250)])
def test_events_and_waits_can_be_chosen(show, event, time_ms):
    lines = [sample(i, ["main", "work"]) for i in range(250)]
    lines += [sample(time_ms, ["main", "wait"], period=750 * MS, event=event),
              sample(1000, ["main", "touch"], period=7, event="page-faults")]
    page = show(write("a", lines))
    assert page.texts("#views button") == ["cpu-clock", "off-cpu", "page-faults", "on + off CPU"]
    assert list(page.table()) == ["work", "main"]
    page.find("#views :nth-child(3)").click()
    assert page.text("#status") == "all · 100.0% · 7 · 1 sample"
    page.find("#views :nth-child(4)").click()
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
    page.find("#wait button").click()
    assert list(page.table()) == ["hold", "main"]


def test_bytes_are_shown_as_bytes_under_any_name(show):
    page = show(write("a", [sample(i, ["main"], period=768, event="cpu-clock|64") for i in (0, 1)]))
    assert page.text("#status") == "all · 100.0% · 1.5 KiB · 2 samples"


def test_cut_stacks_and_losses_are_told(show):
    cut = [sample(500 + i, ["libjit.so|orphan"], stop="no_unwind_info") for i in range(40)]
    page = show(write("a", mixed({"main;work": 60}) + cut + ["lost\t1234"]))
    assert page.text("#trust-open") == "60.0% complete stacks · 1,234 lost"
    assert page.tooltip(0.8, 1)[0] == "[cut]"
    name, _, _, reason = page.tooltip(0.8, 2)
    assert name == "[no_unwind_info]" and reason.startswith("Not a function: code has neither")
    page.find("#trust-open").click()
    assert "no_unwind_info in libjit.so" in page.find("#trust").text
    assert "Remedy: build it with" in page.find("#trust").text


def test_blind_spots_are_told(show):
    page = show(write("a", mixed({"main;work": 30, "main;Perl_pp_add": 70})))
    assert page.text("#trust-open") == "100.0% complete stacks · 70% interpreter"
    page.find("#trust-open").click()
    assert "Perl's interpreter" in page.find("#trust").text
    assert "Remedy: use a profiler for Perl" in page.find("#trust").text


def test_hostile_names_stay_text(show):
    page = show(write("a", hostile(), HOSTILE[0]))
    assert page.driver.title == f"{HOSTILE[0]} · Sonde" and not page.texts("img")
    assert {HOSTILE[0], HOSTILE[1], "line\ufffdbreak", "__proto__"} <= set(page.table())
    assert {"caf\ufffd", HOSTILE[1]} <= set(page.texts(".lane .clip"))
    assert page.tooltip(0.05, 2)[0] == HOSTILE[0]
    page.find("#search").send_keys("alert(1")
    assert list(page.table()) == [HOSTILE[1]]
    assert not page.texts("img") and len(page.texts("script")) == 1


def test_the_policy_stops_a_script_that_is_not_the_pages_own(show):
    page = show(write("a", mixed({"main": 3})))
    html = Path("page.html")
    html.write_text(html.read_text() + "<script>document.body.id = 'ran'</script>")
    browser.load(page.driver, html)
    assert not page.texts("#ran")
    assert "Content Security Policy" in page.driver.get_log("browser")[0]["message"]


def test_long_names_are_shortened(show):
    names = {"void ns::Box<std::pair<int, int> >::put<char>(char (*)(int)) const": "ns::Box::put",
             "(anonymous namespace)::helper(int) [clone .cold]": "helper",
             "std::ostream& ns::operator<< <int>(std::ostream&, int)": "ns::operator<<",
             "ns::Less::operator()(int, int) const": "ns::Less::operator()",
             "operator new(unsigned long)": "operator\u00a0new",
             "<T as core::fmt::Debug>::fmt": "<T as core::fmt::Debug>::fmt",
             "helper (a.c)": "helper (a.c)", "ns::run(int) (b.cc:12)": "ns::run (b.cc:12)",
             "net/http.(*conn).serve": "net/http.(*conn).serve",
             "java.util.HashMap.<init>": "java.util.HashMap.<init>",
             "main.<locals>.<lambda>": "main.<locals>.<lambda>",
             "lib/libz.so.1.2|0x3f20": "libz+0x3f20"}
    assert set(show(write("a", mixed(dict.fromkeys(names, 1)))).table()) == set(names.values())


@pytest.mark.parametrize("lines, functions", [
    ([], []), ([sample(0, ["main"])], ["main"]), ([sample(None, ["main"], period=0)] * 2, ["main"]),
    ([sample(0, [], stop="not_requested")], ["[not_requested]"]),
    ([sample(0, ["down"] * 20000)], ["down"])],
    ids=["empty", "one sample", "no times or periods", "no frames", "deep"])
def test_odd_recordings_draw(show, lines, functions):
    page = show(write("a", lines))
    page.press("i")
    assert list(page.table()) == functions


def test_a_profile_with_too_many_stacks_keeps_self_and_says_what_it_left_out(show):
    rng = random.Random(0)
    tail = [f"{i}" for i in range(60)]
    lines = [sample(i, ["main", "common"] if i % 2 else
                    ["main", f"a{rng.randrange(200)}", f"b{rng.randrange(999)}", *tail, "leaf"])
             for i in range(38000)]
    page = show(write("a", lines))
    table = page.table()
    assert table["leaf"] == table["common"] == ("50.0%", "50.0%") and table["main"][1] == "100.0%"
    assert "rare callers left out" in page.text("#trust-open")


def test_a_real_recording_agrees_with_report(show):
    need("sqlite3")
    sonde("record", "--duration", "0.5", "--", "sqlite3", ":memory:", "-init",
          WORKLOADS / "sqlite.sql", ".quit")
    page = show("sonde.data", "--weight", "samples")
    rows = sonde_json("report")["rows"]
    whole = sum(row["self"] for row in rows)
    [row] = [row for row in rows if row["symbol"] == "sqlite3VdbeExec"]
    page.find("#search").send_keys("/^sqlite3VdbeExec$/")
    shown = [float(cell.strip("%–") or 0) for cell in page.table()["sqlite3VdbeExec"]]
    assert shown == pytest.approx([100 * row[key] / whole for key in ("self", "total")], abs=0.051)


def test_folded_stacks_draw_without_a_timeline(show):
    Path("a.folded").write_text("main;work 30\nmain;rest 10\n")
    page = show("a.folded")
    assert page.table()["work"] == ("75.0%", "75.0%") and not page.find("#timeline").is_displayed()
    assert page.text("#overview") == "40 samples"


def test_inlined_frames_are_told_apart(show):
    sonde("record", "--", compile_program(Path("inlined").resolve(), "-g", "inlined.c"))
    page = show("sonde.data")
    page.press("/", "hidden", Keys.ENTER, "f")
    called, inlined = page.tooltip(0.1, 0), page.tooltip(0.1, 1)
    assert called[0] == "hidden" and called[-1].startswith("/")
    assert inlined[0] == "middle" and inlined[-1].startswith("inlined · /")
    page.find("#search").send_keys(Keys.ESCAPE)
    assert sum(page.pixel(0.5, 1)) > sum(page.pixel(0.5, 0)) + 20, "it is paler"


def test_spans_have_a_lane_that_leads_to_the_longest(show):
    lines = [sample(ms, ["main", "slow" if 300 <= ms < 400 else "fast"]) for ms in range(1000)]
    lines += [sample(ms, ["main", "other"], tid=101) for ms in range(1000)]
    first = read_samples(write("a", lines))[0]["time_ns"]
    Path("m").write_text("".join(f"{first + start * MS} {first + end * MS} 100 <b>get\n"
                                 for start, end in [(302, 398), (600, 620), (700, 701)]))
    page = show("a", "--markers", "m")
    assert page.texts("#span-lanes button span") == ["<b>get", "3", "96.0 ms"]
    page.find("#span-lanes button").click()
    assert set(page.table()) == {"main", "slow"}
    page.find("#span-lanes button").click()
    assert set(page.table()) == {"main", "fast"}
