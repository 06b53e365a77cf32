"""The HTML report in a browser, with the moves that a person makes."""

import sys
from contextlib import contextmanager
from pathlib import Path

from support import ROOT, TIMEOUT, need

sys.path.append(str(ROOT / "bench"))

import browser  # noqa: E402
from selenium.webdriver import ActionChains  # noqa: E402
from selenium.webdriver.support.wait import WebDriverWait  # noqa: E402

ROW_HEIGHT = 20
# The page has its own listener first, so it has followed the address when this one is called.
NAVIGATE = """
    const [step, done] = arguments;
    addEventListener("popstate", () => done(), {once: true});
    if (typeof step === "number") history.go(step);
    else if (location.hash.slice(1) === step) done();
    else location.hash = step;
"""
# The driver's own ways to find and click an element cost several times as much.
LOCATE = """
    const [selector, across, down] = arguments;
    const target = document.querySelector(selector);
    if (down === null) target.scrollIntoView({block: "nearest"});
    const box = target.getBoundingClientRect();
    const at = [box.x + across * box.width, box.y + (down ?? box.height / 2)].map(Math.round);
    if (across <= 1 && !target.contains(document.elementFromPoint(...at)))
        throw Error(`${selector} is covered`);
    return at;
"""
START_AFRESH = """
    for (const dialog of document.querySelectorAll("dialog")) dialog.close();
    document.activeElement.blur();
"""


@contextmanager
def started(name):
    """A zoom takes no time in it, so that a test need not wait for one."""
    need(*([browser.FIREFOX] if name == "firefox" else browser.TOOLS))
    with (browser.start_firefox({"ui.prefersReducedMotion": 1}) if name == "firefox" else
          browser.start("--force-prefers-reduced-motion", "--window-size=1100,760")) as driver:
        yield driver


class Page:
    def __init__(self, driver):
        self.driver = driver
        self.path = None

    def load(self, path):
        self.path = path
        browser.load(self.driver, Path(path))
        return self

    def reload(self):
        self.driver.refresh()
        self.driver.execute_async_script(browser.WHEN_DRAWN)

    def start(self, path):
        """The start view. Going to its address costs much less than loading it again."""
        if self.path != path:
            return self.load(path)
        self.driver.execute_script(START_AFRESH)
        self.go("")
        return self

    def go(self, step):
        """To what follows the # of an address, or by so many steps in the history."""
        self.driver.execute_async_script(NAVIGATE, step)

    def seen(self):
        """All that tells one view from another, once a search has ended."""
        self.matched()
        return self.driver.execute_script(
            """return [document.querySelector("main").innerText,
                       document.getElementById("search").value,
                       ...[...document.querySelectorAll("[aria-pressed=true], [aria-sort]")]
                           .map((e) => e.textContent)]""")

    def address(self):
        return self.driver.execute_script("return location.hash.slice(1)")

    def errors(self):
        """Exceptions and breaches of the security policy since the last call."""
        return [line["message"] for line in self.driver.get_log("browser")
                if line["level"] == "SEVERE"]

    @contextmanager
    def dark_system(self):
        def choose(is_dark):
            if self.driver.name == "firefox":
                self.driver.command_executor.run_privileged(
                    f"Services.prefs.setIntPref('ui.systemUsesDarkTheme', {int(is_dark)})")
            else:
                self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {
                    "features": [{"name": "prefers-color-scheme", "value": "dark"}] * is_dark})
            self.until(lambda: bool(self.texts("html.dark")) == is_dark)

        choose(True)
        try:
            yield
        finally:
            choose(False)

    @contextmanager
    def narrowed(self, width):
        """In a frame, as no browser makes a window as narrow as a phone."""
        Path("phone.html").write_text(
            f'<iframe src="{self.path}" width="{width}" height="800"></iframe>')
        self.path = None
        self.driver.get(Path("phone.html").resolve().as_uri())
        self.driver.switch_to.frame(0)
        self.driver.execute_async_script(browser.WHEN_DRAWN)
        try:
            yield
        finally:
            self.driver.switch_to.default_content()

    def until(self, condition):
        WebDriverWait(self.driver, TIMEOUT, 0.05).until(lambda _: condition())

    def paste(self, query):
        self.driver.execute_script(
            """const input = document.getElementById("search");
               input.value = arguments[0];
               input.dispatchEvent(new Event("input"))""", query)

    def matched(self):
        self.until(lambda: not self.texts("#matched[aria-busy=true]"))
        return self.text("#matched")

    def search(self, query):
        self.paste(query)
        return self.matched()

    def chips(self):
        return self.texts("#filters button")

    def is_shown(self, selector):
        return self.driver.execute_script(
            "return document.querySelector(arguments[0]).checkVisibility()", selector)

    def click(self, selector):
        self.point(selector, 0.5, None).click().perform()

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
        """Move to a part of its width, so many pixels below its top or at half its height."""
        actions = actions or ActionChains(self.driver, duration=0)
        actions.w3c_actions.pointer_action.move_to_location(
            *self.driver.execute_script(LOCATE, selector, across, down))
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
