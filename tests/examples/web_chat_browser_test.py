"""Set RONDO_SCREENSHOT to a file name for a picture of the page."""

import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

from harness import Server
from web_chat_chromium import Chromium, Page

CHROMIUM = shutil.which("chromium")
SCRIPT = "<script>window.hacked = true</script>"
LIVE = "#state[data-state=live]"
MESSAGES = "#messages .text"


class WebChatInChromium(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.browser = cls.enterClassContext(closing(Chromium(CHROMIUM, cls.folder)))

    def setUp(self):
        self.server = self.start()

    def tearDown(self):
        events, self.browser.events = self.browser.events, []
        thrown = [each for each in events if each["method"] == "Runtime.exceptionThrown"]
        self.assertEqual(thrown, [])

    def start(self, port=0):
        server = Server("web_chat", port=port, stderr=subprocess.DEVNULL)
        self.addCleanup(server.kill)
        return server

    def open(self, name, room=""):
        url = f"http://127.0.0.1:{self.server.port}/#{quote(room)}"
        page = self.enterContext(closing(Page(self.browser, url)))
        page.wait_for("dialog[open]")
        page.enter(name)
        page.wait_for(LIVE)
        return page

    def test_two_pages_talk_and_share_a_file_and_markup_stays_text(self):
        ann, bob = self.open("Ann"), self.open("<script>Bob")
        said = []
        for page, text in [(ann, "Good morning! Is the release ready?"),
                           (bob, "Nearly. Does markup stay text here?"), (bob, SCRIPT),
                           (ann, "It does. Here are the notes.")]:
            page.enter(text)
            said.append(text)
            self.assertEqual(ann.wait_for(MESSAGES, len(said)), said)
        file = self.folder / "<script><img src=x onerror=hacked=1>.txt"
        file.write_text("the notes")
        ann.choose_file("#file", file)
        self.assertEqual(bob.wait_for("#messages a bdi"), [file.name])
        self.assertEqual(bob.texts(MESSAGES)[:4], said)
        self.assertEqual(bob.texts("#messages .author")[:2], ["Ann", "<script>Bob"])
        self.assertEqual(bob.evaluate(
            "fetch(document.querySelector('#messages a').href).then(r => r.text())"), "the notes")
        ann.wait_for("#pending article", 0)
        if picture := os.environ.get("RONDO_SCREENSHOT"):
            ann.screenshot(Path(picture))

        bob.evaluate("document.getElementById('new-room').focus()")
        bob.enter(SCRIPT)
        bob.wait_for(MESSAGES, 0)
        self.assertEqual(bob.texts("h1, nav [aria-current]"), [SCRIPT, SCRIPT])
        for page in [ann, bob]:
            self.assertEqual(page.texts("body script, img"), [])
            self.assertIsNone(page.evaluate("window.hacked"))

    def test_a_reload_keeps_the_name_the_room_and_the_history(self):
        ann = self.open("Zoë", "tea & cake")
        ann.enter("hello")
        ann.wait_for(MESSAGES)
        ann.wait_for("#pending article", 0)
        ann.reload()
        ann.wait_for(LIVE)
        self.assertEqual(ann.texts(f"#me bdi, h1, {MESSAGES}"), ["Zoë", "tea & cake", "hello"])

    def test_the_page_reconnects_and_sends_what_was_typed_meanwhile(self):
        ann = self.open("Ann")
        ann.enter("before")
        ann.wait_for(MESSAGES)
        ann.wait_for("#pending article", 0)
        self.server.process.kill()
        self.server.process.wait()
        ann.wait_for("#state[data-state=offline]")
        ann.enter("first")
        ann.enter("second")
        self.assertEqual(ann.texts("#pending .text"), ["first", "second"])
        self.start(self.server.port)
        self.assertEqual(ann.wait_for(MESSAGES, 3), ["before", "first", "second"])
        ann.wait_for("#pending article", 0)

    def test_a_post_whose_acknowledgement_is_lost_is_stored_once(self):
        ann = self.open("Ann")
        ann.evaluate("""const send = WebSocket.prototype.send;
            WebSocket.prototype.send = function (frame) {
              WebSocket.prototype.send = send;
              this.onmessage = () => this.close();
              this.send(frame);
            }""")
        ann.enter("once")
        ann.enter("next")
        ann.wait_for("#pending article", 0)
        self.assertEqual(ann.texts(MESSAGES), ["once", "next"])


if __name__ == "__main__":
    if CHROMIUM is None:
        print("skipped: Chromium is not installed")
        sys.exit(77)
    unittest.main()
