"""Opening a report in Chromium."""

import shutil

import pytest

WIDTHS = (1280, 390)  # a desktop and a phone


def check_in_a_browser(report):
    """Every picture loads, nothing is logged or fetched, and the page never scrolls sideways. Counts the pictures."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page, complaints, requests = browser.new_page(offline=True), [], []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(report.absolute().as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        for width in WIDTHS:
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            sizes = page.evaluate("[...document.images].map(each => Math.min(each.naturalWidth, each.width))")
            assert min(sizes) > 300
        browser.close()
    assert not complaints and [url for url in requests if not url.startswith("data:")] == [report.absolute().as_uri()]
    return len(sizes)
