"""Which words of a page Chromium shows: offline, with scripts off, in a desktop's window.

A word is shown if it is laid out at a legible size, if nothing clips it away, and if the screen
changes at its place when all text is made transparent.
"""

import io
import re
import shutil
from contextlib import contextmanager

import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright

from mailfilter.bayes.folding import fold

WIDTH, TALLEST, CHANGE = 1200, 16_000, 16
ADDRESS = "http://127.0.0.1:9/mail"  # answered within the browser
FLAGS = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-gpu", "--disable-quic"]
HEADERS = {
    "Content-Type": "text/html; charset=utf-8",
    "Content-Security-Policy": "sandbox allow-same-origin; default-src 'none'; style-src 'unsafe-inline'",
}
PIECES = """() => {
  const found = [], range = document.createRange();
  const clips = element => element && (
    ['overflowX', 'clip', 'clipPath'].some(name => !/^(visible|auto|none)$/.test(getComputedStyle(element)[name]))
    || clips(element.parentElement));
  const walk = document.createTreeWalker(document.documentElement, NodeFilter.SHOW_TEXT);
  while (walk.nextNode()) {
    const node = walk.currentNode, parent = node.parentElement;
    const control = parent.closest('select, textarea');
    if (!(control || parent).checkVisibility({opacityProperty: true, visibilityProperty: true})) continue;
    if (parseFloat(getComputedStyle(parent).fontSize) < 3) continue;
    for (const word of node.data.matchAll(/\\S+/g)) {
      range.setStart(node, word.index);
      range.setEnd(node, word.index + word[0].length);
      const box = range.getClientRects()[0];
      if (control) found.push([word[0], null]);
      else if (box && box.width) {
        const x = box.left + box.width / 2, y = box.top + box.height / 2;
        if (y >= innerHeight || x >= innerWidth) found.push([word[0], null]);
        else if (!clips(parent) || document.elementsFromPoint(x, y).includes(parent))
          found.push([word[0], [box.left, box.top, box.right, box.bottom]]);
      }
    }
  }
  return found;
}"""
UNPAINT = """() => document.querySelectorAll('*').forEach(element => {
  element.style?.setProperty('-webkit-text-fill-color', 'transparent', 'important');
  element.style?.setProperty('fill', 'transparent', 'important');
})"""


def words(text):
    return set(re.findall(r"\w+", fold(text).lower()))


@contextmanager
def chromium():
    """Gives a function from a page in UTF-8 to the words that it shows."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        tab = browser.new_context(java_script_enabled=False, offline=True).new_page()
        current = {}
        tab.route("**", lambda route: route.abort())
        tab.route(ADDRESS, lambda route: route.fulfill(headers=HEADERS, body=current["html"]))

        def shown(html):
            current["html"] = html
            tab.set_viewport_size({"width": WIDTH, "height": 800})
            tab.goto(ADDRESS)
            height = tab.evaluate("document.scrollingElement?.scrollHeight || 0")
            tab.set_viewport_size({"width": WIDTH, "height": min(TALLEST, max(800, height))})
            pieces, before = tab.evaluate(PIECES), _screen(tab)
            tab.evaluate(UNPAINT)
            after = _screen(tab)
            return words("".join(_painted(pieces, before, after)))

        yield shown


def _screen(tab):
    return np.asarray(Image.open(io.BytesIO(tab.screenshot())).convert("RGB"))


def _painted(pieces, before, after):
    last = None
    for text, box in pieces:
        if box:
            left, top, right, bottom = (max(0, round(edge)) for edge in box)
            old, new = (x[top:bottom, left : right + 1].astype(int) for x in (before, after))
            if abs(old - new).max(initial=0) < CHANGE:
                continue
        touches = box and last and abs(box[0] - last[2]) < 1 and box[1] < last[3] - 3
        yield text if touches else f" {text}"
        last = box
