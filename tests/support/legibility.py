"""Whether a page in the browser can be read, on paper and on a narrow screen."""

import shutil
import subprocess

import pytest

_FAULTS = """() => {
  const faults = [];
  if (document.documentElement.scrollWidth > innerWidth) faults.push("the page scrolls sideways");
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  for (let text; (text = texts.nextNode()); ) {
    const holder = text.parentElement;
    if (!holder.checkVisibility()) continue;
    const frame = holder.closest("svg, .scroll, .card, .tile, main")?.getBoundingClientRect();
    for (const word of text.data.matchAll(/\\p{L}{2,20}/gu)) {
      const range = new Range();
      range.setStart(text, word.index);
      range.setEnd(text, word.index + word[0].length);
      const boxes = [...range.getClientRects()];
      if (!boxes.length) continue;
      const isId = holder.closest("code, .files, .source, .key");
      const { left, right } = boxes[0];
      const isOutside = frame && (left < frame.left - 1 || right > frame.right + 1);
      if (boxes.length > 1 && !isId) faults.push(`broken: ${word}`);
      if (isOutside) faults.push(`outside: ${word}`);
      const scale = holder.closest("svg")?.getScreenCTM().a ?? 1;
      const size = scale * parseFloat(getComputedStyle(holder).fontSize);
      if (size < 9) faults.push(`too small: ${word}`);
    }
  }
  return [...new Set(faults)];
}"""


def faults_of_layout(page):
    """Words that are broken, too small, or outside their card or chart."""
    return page.evaluate(_FAULTS)


def printed_text(page):
    """The words on its A4 pages, with single spaces."""
    if not shutil.which("pdftotext"):
        pytest.skip("install poppler-utils, for `pdftotext`")
    paper = page.pdf(format="A4")
    done = subprocess.run(
        ["pdftotext", "-raw", "-", "-"], input=paper, capture_output=True, check=True
    )
    return " ".join(done.stdout.decode().split())
