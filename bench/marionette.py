"""Lets Selenium drive Firefox with no geckodriver, which Debian lacks.

Firefox's own protocol, Marionette, has WebDriver's commands under other names.
"""

import json
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

COMMANDS = {
    "newSession": "NewSession", "setTimeouts": "SetTimeouts", "get": "Navigate",
    "getCurrentUrl": "GetCurrentURL", "goBack": "Back", "goForward": "Forward",
    "refresh": "Refresh", "getTitle": "GetTitle", "findElement": "FindElement",
    "clickElement": "ElementClick", "sendKeysToElement": "ElementSendKeys",
    "getElementRect": "GetElementRect", "getElementText": "GetElementText",
    "w3cExecuteScript": "ExecuteScript", "w3cExecuteScriptAsync": "ExecuteAsyncScript",
    "actions": "PerformActions", "switchToFrame": "SwitchToFrame", "screenshot": "TakeScreenshot"}
# A free port on loopback, and no name of any host to call.
PREFERENCES = {"marionette.port": 0, "network.dns.disabled": True,
               "dom.ipc.processPrelaunch.enabled": False, "browser.newtabpage.enabled": False}
START_SECONDS = 120
# What pages have put in the console since the last time, as Chromium's log has it.
TAKE_ERRORS = """
    const errors = Services.console.getMessageArray().filter((line) =>
        line instanceof Ci.nsIScriptError && !line.flags && /^(file|blob):/.test(line.sourceName));
    Services.console.reset();
    return errors.map((line) => ({level: "SEVERE", message: line.errorMessage}));
"""


class Firefox:
    """A headless Firefox, as a `command_executor` for Selenium. Selenium closes it."""

    def __init__(self, program: str, preferences: dict[str, Any]) -> None:
        self.profile = Path(tempfile.mkdtemp(prefix="sonde-firefox-"))
        (self.profile / "user.js").write_text("".join(
            f"user_pref({json.dumps(key)}, {json.dumps(value)});\n"
            for key, value in {**PREFERENCES, **preferences}.items()))
        self.process = subprocess.Popen(
            [program, "--headless", "--marionette", "--remote-allow-system-access", "--no-remote",
             "--profile", self.profile, "--width", "1440", "--height", "1000"],
            env={"HOME": str(self.profile)}, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            self.stream = socket.create_connection(("127.0.0.1", self.await_port())).makefile("rwb")
            self.receive()
        except BaseException:
            self.close()
            raise

    def await_port(self) -> int:
        file = self.profile / "MarionetteActivePort"
        deadline = time.monotonic() + START_SECONDS
        while not (file.exists() and (port := file.read_text())):
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError("Firefox did not start")
            time.sleep(0.05)
        return int(port)

    def receive(self) -> Any:
        size = b""
        while (byte := self.stream.read(1)) != b":":
            if not byte:
                raise RuntimeError("Firefox closed the connection")
            size += byte
        return json.loads(self.stream.read(int(size)))

    def call(self, name: str, parameters: dict[str, Any]) -> Any:
        message = json.dumps([0, 1, name, parameters]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        _, _, error, result = self.receive()
        if error:
            raise RuntimeError(f"{name}: {error['error']}: {error['message']}")
        return result["value"] if result and set(result) == {"value"} else result

    def run_privileged(self, script: str) -> Any:
        """In the browser itself, and not in a page."""
        self.call("Marionette:SetContext", {"value": "chrome"})
        result = self.call("WebDriver:ExecuteScript", {"script": script, "args": []})
        self.call("Marionette:SetContext", {"value": "content"})
        return result

    def execute(self, command: str, parameters: dict[str, Any]) -> dict[str, Any]:
        parameters = {key: value for key, value in parameters.items() if key != "sessionId"}
        if command == "quit":
            return {}
        if command == "getLog":
            return {"value": self.run_privileged(TAKE_ERRORS)}
        return {"value": self.call(f"WebDriver:{COMMANDS[command]}",
                                   {} if command == "newSession" else parameters)}

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.profile, ignore_errors=True)
