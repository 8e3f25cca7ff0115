"""Opening a report in Chromium."""

import base64
import re
import shlex
import shutil
import subprocess
from contextlib import contextmanager

import pytest
from studies import read_rows

WIDTHS = (1280, 390)  # a desktop and a phone
LABELS_OUT_OF_VIEW = """[...document.querySelectorAll('.scroll:has(table)')].flatMap(box => {
    box.scrollLeft = box.scrollWidth;
    const edge = box.getBoundingClientRect().left;
    return [...box.querySelectorAll('.label')].filter(each => {
        const place = each.getBoundingClientRect();
        return Math.abs(place.left - edge) > 1 || place.width > innerWidth / 2;
    });
}).length"""


@contextmanager
def opened(report, **options):
    """Yield the page. Nothing may be logged or fetched."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page, complaints, requests = browser.new_page(offline=True, **options), [], []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(report.absolute().as_uri())
        yield page
        browser.close()
    assert not complaints and [url for url in requests if not url.startswith("data:")] == [report.absolute().as_uri()]


def check_in_a_browser(report):
    """What holds for every report, at both widths. Counts the pictures."""
    with opened(report) as page:
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        for width in WIDTHS:
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            sizes = page.evaluate("[...document.images].map(each => Math.min(each.naturalWidth, each.width))")
            assert min(sizes) > 300 and not page.evaluate(LABELS_OUT_OF_VIEW)
            pixels_an_inch = page.evaluate("[...document.images].map(each => 150 * each.width / each.naturalWidth)")
            assert min(pixels_an_inch) > 85  # so 8 pt is at least 9.4 px
            assert page.locator("#findings > *").first.bounding_box()["y"] < 300
        assert page.locator("nav li").all_inner_texts() == page.locator("h2").all_inner_texts()
        assert not page.locator("figure:not(:has(a[download]))").count()
        for link in page.evaluate(
            "[...document.querySelectorAll('figure a[download]')].map(a => [a.download, a.href])"
        ):
            (file,) = report.parent.glob(f"[tf]*/{link[0]}")
            assert base64.b64decode(link[1].partition(",")[2]) == file.read_bytes()
        for number in page.locator("[data-command]").all()[:1]:
            number.click()
            assert page.locator("dialog pre").inner_text() == number.get_attribute("data-command")
        shown = " ".join(page.locator("figure td.number").all_inner_texts())
    numbers = {abs(float(each)) for row in read_rows(report.with_name("metrics.csv")) for each in _numbers_in(row)}
    for text in set(re.findall(r"\d[\d,]*(?:\.\d+)?", shown.replace(", ", " "))):
        number, digits = float(text.replace(",", "")), len(text.partition(".")[2])
        is_published = f"paper {text}" in shown  # it is shown even beside a gap
        assert is_published or any(abs(number - each) <= 0.51 * 10**-digits for each in numbers), text
    return len(sizes)


def copied_command(report, number):
    """The words after `spcl` that the Copy button gives, for the last number that this selector finds."""
    with opened(report, permissions=["clipboard-read", "clipboard-write"]) as page:
        page.locator(number).last.click()
        page.get_by_role("button", name="Copy").click()
        page.get_by_role("button", name="Copied").wait_for()
        return shlex.split(page.evaluate("navigator.clipboard.readText()"))[1:]


def compile_tables(report, folder):
    """Compile every table that the page offers, each of which must fit a page at its own size. Returns their names."""
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    links = re.findall(r'download="([^"]+)\.tex" href="[^,]+,([^"]+)"', report.read_text())
    tables = {name: base64.b64decode(content).decode() for name, content in links}
    assert all(rf"\label{{tab:{name}}}" in text and "resizebox" not in text for name, text in tables.items())
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (folder / "paper.tex").write_text("\n".join([start, "\\clearpage\n".join(tables.values()), r"\end{document}"]))
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=folder, input=b"", capture_output=True)
    log = done.stdout.decode(errors="replace")
    assert done.returncode == 0 and not re.search("Overfull|Float too large", log), log[-3000:]
    return set(tables)


def _numbers_in(row):
    return filter(None, map(row.get, ("value", "low", "high", "mean", "mean_low", "mean_high", "seed_margin")))
