"""Drives a headless Chromium through the DevTools protocol, over a pair of pipes."""

import base64
import json
import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

FLAGS = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--no-first-run",
         "--disable-background-networking", "--disable-component-update", "--disable-sync",
         "--disable-breakpad", "--disable-extensions", "--no-proxy-server", "--no-pings",
         "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--remote-debugging-pipe"]


class Chromium:
    def __init__(self, program: str, folder: Path) -> None:
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(120)
        with theirs:
            # Chromium reads commands from descriptor 3, and answers on 4.
            self._process = subprocess.Popen(
                ["sh", "-c", 'exec "$@" 3<&0 4>&0 </dev/null', "sh", program, *FLAGS,
                 f"--user-data-dir={folder}/profile"],
                stdin=theirs.fileno(), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
                env={"PATH": os.environ["PATH"], "HOME": str(folder), "TMPDIR": str(folder)},
                start_new_session=True)
        self._input = b""
        self._last_id = 0
        self.events: list[Any] = []

    def close(self) -> None:
        # Chromium exits when its pipe closes.
        self._socket.close()
        try:
            self._process.wait(60)
        finally:
            # Its helpers may outlive it, and would write in the folder as that is removed.
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def call(self, method: str, session: str | None = None, **params: object) -> Any:
        self._last_id += 1
        command = {"id": self._last_id, "method": method, "params": params}
        if session:
            command["sessionId"] = session
        self._socket.sendall(json.dumps(command).encode() + b"\0")
        while (reply := self._receive()).get("id") != self._last_id:
            self.events.append(reply)
        assert "result" in reply, reply
        return reply["result"]

    def events_from(self, start: int) -> Iterator[Any]:
        """Those from that index on, and then each as it comes."""
        yield from self.events[start:]
        while True:
            self.events.append(self._receive())
            yield self.events[-1]

    def _receive(self) -> Any:
        while b"\0" not in self._input:
            more = self._socket.recv(1 << 20)
            assert more, "Chromium has exited"
            self._input += more
        text, _, self._input = self._input.partition(b"\0")
        return json.loads(text)


class Page:
    """A tab with cookies of its own."""

    def __init__(self, browser: Chromium, url: str) -> None:
        self._browser = browser
        self._context = browser.call("Target.createBrowserContext")
        target = browser.call("Target.createTarget", url="about:blank", **self._context)
        self._session = browser.call("Target.attachToTarget", flatten=True, **target)["sessionId"]
        self.call("Runtime.enable")
        self.call("Page.enable")
        self.call("Emulation.setDeviceMetricsOverride", width=1100, height=700,
                  deviceScaleFactor=1, mobile=False)
        self._load("Page.navigate", url=url)

    def close(self) -> None:
        self._browser.call("Target.disposeBrowserContext", **self._context)

    def call(self, method: str, **params: object) -> Any:
        return self._browser.call(method, self._session, **params)

    def reload(self) -> None:
        self._load("Page.reload")

    def _load(self, method: str, **params: object) -> None:
        """Waits for the new document, since a script that runs as the old one goes fails."""
        start = len(self._browser.events)
        self.call(method, **params)
        for event in self._browser.events_from(start):
            if event.get("sessionId") == self._session and event["method"] == "Page.frameNavigated":
                if event["params"]["frame"]["url"] != "about:blank":
                    return

    def evaluate(self, script: str) -> Any:
        reply = self.call("Runtime.evaluate", expression=script, returnByValue=True,
                          awaitPromise=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def texts(self, selector: str) -> list[str]:
        return list(self.evaluate(
            f"[...document.querySelectorAll({json.dumps(selector)})].map(e => e.textContent)"))

    def wait_for(self, selector: str, count: int = 1) -> list[str]:
        """The texts of the elements that match, once there are exactly `count`."""
        give_up = time.monotonic() + 60
        while len(found := self.texts(selector)) != count:
            assert time.monotonic() < give_up, f"{selector} matches {found}"
            time.sleep(0.02)
        return found

    def enter(self, text: str) -> None:
        """Types into the element that has the focus, and presses Enter."""
        self.call("Input.insertText", text=text)
        self.call("Input.dispatchKeyEvent", type="keyDown", key="Enter", text="\r",
                  windowsVirtualKeyCode=13)
        self.call("Input.dispatchKeyEvent", type="keyUp", key="Enter", windowsVirtualKeyCode=13)

    def choose_file(self, selector: str, path: Path) -> None:
        found = self.call("Runtime.evaluate",
                          expression=f"document.querySelector({json.dumps(selector)})")
        self.call("DOM.setFileInputFiles", files=[str(path)], objectId=found["result"]["objectId"])

    def screenshot(self, path: Path) -> None:
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))
