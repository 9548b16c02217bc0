"""Reports as a reader meets them: in Chromium, offline."""

import io
import json
import shutil
from base64 import b64decode
from contextlib import contextmanager
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from playwright.sync_api import expect, sync_playwright

from nroy import Study
from nroy.examples import galaxies
from tests.support.reports import HOSTILE, awkward, line
from tests.support.studies import nroy

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")
QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
QUIET += ["--disable-background-networking", "--disable-component-update"]

INK = """image => {
    const canvas = Object.assign(document.createElement("canvas"), {width: 200, height: 200});
    const pen = canvas.getContext("2d");
    pen.drawImage(image, 0, 0, 200, 200);
    const data = pen.getImageData(0, 0, 200, 200).data;
    return data.filter((value, k) => k % 4 == 0 && value < 240 && data[k + 3]).length / 200 ** 2;
}"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)
        yield browser
        browser.close()


@contextmanager
def opened(browser, report):
    """On leaving, nothing may have been fetched, logged or raised, nor any dialog shown."""
    page, events = browser.new_page(viewport={"width": 1280, "height": 900}, offline=True), []
    page.on("request", lambda request: events.append(request.url))
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", lambda error: events.append(str(error)))
    page.on("dialog", lambda dialog: (events.append("a dialog"), dialog.dismiss()))
    page.goto(report.as_uri())
    yield page
    page.set_viewport_size({"width": 360, "height": 740})
    page.wait_for_timeout(100)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.close()
    assert [event for event in events if not event.startswith("data:")] == [report.as_uri()]


def drawn_figures(page):
    """The figures' names, once each panel of each tab has been seen to hold ink."""
    inks = page.evaluate(f"[...document.querySelectorAll('img, canvas')].map({INK})")
    assert all(ink > 0.005 for ink in inks)
    for exhibit in page.locator(".exhibit").all():
        expect(exhibit.locator("figure:visible")).to_have_count(1)
        assert exhibit.locator("figure:visible figcaption").inner_text().strip()
    names = page.locator(".exhibit").evaluate_all("all => all.map(one => one.id)")
    return {name.removeprefix("figure-") for name in names}


def blue(canvas):
    """Where an output shows the kept samples."""
    image = imread(io.BytesIO(b64decode(canvas.evaluate("c => c.toDataURL()").partition(",")[2])))
    return (image[..., 2] - image[..., 0] > 0.25) & (image[..., 3] > 0.2)


def assert_brushing_works(page, noun="samples"):
    axis = json.loads(page.locator("#linked-data").text_content())["inputs"][0]
    total, output = len(axis["values"]), page.locator("#outputs canvas").first
    count, canvas = page.locator("#selected"), page.locator("#inputs canvas").first
    expect(count).to_have_text(f"{total} of {total} {noun} kept")
    before = blue(output)
    canvas.scroll_into_view_if_needed()
    box = canvas.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 20)
    page.mouse.down()
    page.mouse.move(box["x"] - 10, box["y"] + 20, steps=2)
    page.mouse.up()
    expect(page.locator("#clear")).to_be_enabled()
    page.evaluate("new Promise(requestAnimationFrame)")
    kept = int(count.inner_text().split()[0])
    expected = np.sum(np.array(axis["values"]) <= np.mean(axis["limits"]))
    assert 0 < kept < total
    assert kept == pytest.approx(expected, abs=0.02 * total)
    assert (blue(output) != before).any()
    page.click("#clear")
    expect(count).to_have_text(f"{total} of {total} {noun} kept")
    canvas.press("ArrowDown")
    expect(count).not_to_have_text(f"{total} of {total} {noun} kept")


def test_the_growth_demo_ends_in_a_report_that_works(browser, tmp_path):
    reply = nroy("demo", tmp_path / "demo", "--example", "growth", "-j", "1")
    assert "Is the model consistent with the data?\n  Yes." in reply.out
    assert str(tmp_path / "demo" / "report.html") in reply.out
    with opened(browser, tmp_path / "demo" / "report.html") as page:
        assert {"emulator", "runs", "volume", "budget", "predictions"} <= drawn_figures(page)
        expect(page.locator(".findings .answer").last).to_be_in_viewport()
        assert_brushing_works(page)
        # Growth rises with the rate, so the lower rates keep only the lower sizes.
        page.locator("#inputs canvas").first.press("Escape")
        for _ in range(6):
            page.locator("#inputs canvas").first.press("ArrowLeft")
        page.evaluate("new Promise(requestAnimationFrame)")
        sizes = page.locator("#outputs span").inner_text().split()
        assert 3.3 < float(sizes[1]) < float(sizes[3]) < 3.5


def test_the_report_of_galaxies_works(browser, tmp_path):
    """With one small wave, in place of the demo's three."""
    study = galaxies.create(tmp_path / "galaxies", jobs=1, quiet=True)
    for level, count in zip(study.status().runs, (30, 14, 8, 5), strict=True):
        design = study.design(count, level)
        rows = enumerate(design.drop(columns=["run", "level"]).to_dict("records"))
        study.add(design.join(pd.DataFrame(galaxies.model.simulate(x, level, k) for k, x in rows)))
    study.wave(outputs=list(galaxies.model.OUTPUTS)[::4])
    with opened(browser, study.report()) as page:
        assert {"region", "compared", "runs", "cuts", "errors", "levels"} <= drawn_figures(page)
        assert_brushing_works(page)
        compared = page.locator("#figure-compared")
        compared.get_by_role("tab", name="Zero emulator variance").click()
        expect(compared.locator("figure:visible")).to_contain_text("were exact")


def test_the_report_of_an_empty_region_works(browser, tmp_path):
    with opened(browser, line(tmp_path / "study", observed=(0.8, 1.2)).report()) as page:
        assert {"conflict", "region", "emulator", "volume"} <= drawn_figures(page)
        expect(page.locator(".answer").first).to_have_text("No")
        assert_brushing_works(page, "closest inputs")


def test_the_report_of_a_study_with_nothing_in_it_works(browser, tmp_path):
    study = Study.create(tmp_path / "study", {"a": (0, 1)}, quiet=True)
    with opened(browser, study.report()) as page:
        assert drawn_figures(page) == set()
        expect(page.locator(".answer").last).to_have_text("Make runs")


def test_a_hostile_name_shows_as_that_text(browser, tmp_path):
    with opened(browser, awkward(tmp_path / "study").report()) as page:
        assert {"region", "surveys", "failures", "active"} <= drawn_figures(page)
        assert page.title() == page.locator("h1").inner_text() == HOSTILE
        assert HOSTILE in page.locator("#the-region td").all_inner_texts()
        assert HOSTILE in page.locator("#inputs b").all_inner_texts()
        assert page.locator("script").count() == 2
        source = page.locator("#figure-active img").first.get_attribute("src")
        assert HOSTILE in ElementTree.fromstring(b64decode(source.partition(",")[2])).itertext()
        assert_brushing_works(page)
