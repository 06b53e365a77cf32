"""Headless Chromium and Firefox, for the tests and the benchmark of the HTML report."""

import os
import shutil
from pathlib import Path
from typing import Any

from selenium import webdriver
from selenium.webdriver.chrome.service import Service

from marionette import Firefox

# The shell is Chromium without its windows, which would take most of the CPU time.
TOOLS = ("chromium-headless-shell", "chromedriver")
FIREFOX = "firefox-esr"
# Debian starts the shell from a script, and the driver ends only that. A closed pipe ends the rest.
FLAGS = ["--remote-debugging-pipe",
         "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update",
         "--disable-dev-shm-usage", "--window-size=1440,1000"]
WHEN_DRAWN = """
    const done = arguments[0];
    addEventListener("unhandledrejection", () => done(null));
    new PerformanceObserver((marks) => done(marks.getEntries()[0].startTime))
        .observe({type: "mark", buffered: true});
"""


def start(*flags: str) -> Any:
    """A context manager for a Selenium driver."""
    options: Any = webdriver.ChromeOptions()
    options.binary_location = shutil.which(TOOLS[0])
    # Chromium has no sandbox for root.
    for flag in [*FLAGS, *flags, *(["--no-sandbox"] if os.geteuid() == 0 else [])]:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    driver = webdriver.Chrome(service=Service(str(shutil.which("chromedriver"))), options=options)
    driver.set_script_timeout(60)
    return driver


def start_firefox(preferences: dict[str, Any]) -> Any:
    """As start()."""
    firefox: Any = Firefox(str(shutil.which(FIREFOX)), preferences)
    driver = webdriver.Remote(firefox, options=webdriver.FirefoxOptions())
    driver.set_script_timeout(60)
    return driver


def load(driver: Any, page: Path) -> float:
    """Open a report, and give the seconds from the request to its first full drawing."""
    driver.get(page.resolve().as_uri())
    return float(driver.execute_async_script(WHEN_DRAWN)) / 1000
