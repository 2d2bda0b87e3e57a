"""Drives Chromium for the tests of the console.

Each line of input is a JSON list: the name of a method of `Browser`, and its arguments. Each line of output has the
`result` or the `error`.
"""

import json
import os
import shutil
import sys

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

TIMEOUT_MS = 150_000


class Browser:
    def __init__(self, chromium):
        self.chromium = chromium
        self.complaints = []
        self.loads = 0
        self.page = self.new_page()

    def new_page(self, **options):
        context = self.chromium.new_context(viewport={"width": 1360, "height": 900}, **options)
        context.set_default_timeout(TIMEOUT_MS)
        page = context.new_page()
        page.on("pageerror", lambda error: self.complaints.append(str(error)))
        page.on("dialog", lambda dialog: (self.complaints.append(dialog.message), dialog.dismiss()))
        page.on("console", self.note_message)
        page.on("load", self.count_load)
        return page

    def note_message(self, message):
        if "Content Security Policy" in message.text:
            self.complaints.append(message.text)

    def count_load(self, _):
        self.loads += 1

    def turn_scripts_off(self):
        self.page = self.new_page(java_script_enabled=False, storage_state=self.page.context.storage_state())

    def open(self, url):
        return self.page.goto(url).status

    def press(self, name):
        """Uses the link or the button with this name, from the keyboard."""
        by_role = [self.page.get_by_role(role, name=name, exact=True) for role in ("link", "button")]
        with self.page.expect_navigation():
            by_role[0].or_(by_role[1]).first.press("Enter")

    def type_into(self, selector, text):
        self.page.locator(selector).fill(text)

    def key(self, key):
        self.page.keyboard.press(key)

    def wait_for(self, selector, text):
        expect(self.page.locator(selector).first).to_contain_text(text, timeout=TIMEOUT_MS)

    def text(self, selector):
        return "\n".join(self.page.locator(selector).all_inner_texts())

    def evaluate(self, script):
        return self.page.evaluate(script)

    def load_count(self):
        return self.loads

    def take_complaints(self):
        """Returns script errors, dialogs and violations of the content security policy."""
        taken, self.complaints = self.complaints, []
        return taken

    def usability_problems(self, name):
        """Runs axe in both themes, and at a phone's width, where the page must not scroll sideways either."""
        problems = []
        for theme, width, height in [("dark", 1360, 900), ("light", 390, 800), ("light", 1360, 900)]:
            self.page.emulate_media(color_scheme=theme)
            self.page.set_viewport_size({"width": width, "height": height})
            for violation in Axe().run(self.page).response["violations"]:
                if violation["impact"] in ("serious", "critical"):
                    first = violation["nodes"][0]
                    problems.append(f"{theme} {width}: {violation['id']}: {first['html']} {first['failureSummary']}")
            if self.page.evaluate("document.documentElement.scrollWidth") > width:
                problems.append(f"{theme} {width}: the page scrolls sideways")
            if directory := os.environ.get("MUSTER_SCREENSHOTS"):
                self.page.screenshot(path=f"{directory}/{name}-{theme}-{width}.png", full_page=True)
        return problems


with sync_playwright() as playwright:
    browser = Browser(playwright.chromium.launch(executable_path=shutil.which("chromium")))
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        try:
            reply = {"result": getattr(browser, method)(*arguments)}
        except Exception as error:
            reply = {"error": f"{error}\n{browser.page.url}\n{browser.text('body')}"}
        print(json.dumps(reply), flush=True)
