"""Reports as a reader meets them: in Chromium, offline."""

import io
import json
import re
import shutil
from base64 import b64decode
from contextlib import contextmanager
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from playwright.sync_api import expect, sync_playwright
from pypdfium2 import PdfDocument

from nroy import Study
from nroy.examples import galaxies
from tests.support.reports import HOSTILE, awkward, drawn, line, simulated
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
def opened(browser, report, **device):
    """On leaving, nothing may have been fetched, logged or raised, nor any dialog shown."""
    device = {"viewport": {"width": 1280, "height": 900}} | device
    page, events = browser.new_page(offline=True, **device), []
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


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """With suspect runs enough to fold their table."""
    study = awkward(tmp_path_factory.mktemp("awkward") / "study")
    study.add(simulated(drawn(13, 2), "<b>coarse").assign(y_4=-9999))
    return study.report()


@pytest.fixture(scope="module")
def page(browser, report):
    """Loading it takes longer than most tests, so they share it, and leave nothing selected."""
    with opened(browser, report) as page:
        yield page


def test_a_hostile_name_shows_as_that_text(page):
    assert {"region", "surveys", "failures", "active"} <= drawn_figures(page)
    assert page.title() == page.locator("h1").inner_text() == HOSTILE
    assert HOSTILE in page.locator("#the-region td").all_inner_texts()
    assert HOSTILE in page.locator("#inputs b").all_inner_texts()
    assert page.locator("script").count() == 2
    source = page.locator("#figure-active img").first.get_attribute("src")
    assert HOSTILE in ElementTree.fromstring(b64decode(source.partition(",")[2])).itertext()
    assert_brushing_works(page)
    page.click("#clear")


def squeezed(text):
    return re.sub(r"[\s\ufffe-]", "", text)


def test_paper_has_every_table_and_view_whole_and_no_stranded_heading(page):
    assert page.locator("details:not([open]) table").count()
    assert page.locator(".view[hidden]").count()
    rows = page.locator("tr").all_text_contents()
    commands = page.locator(".saving code").all_text_contents()
    headings = page.locator("h2, h3, h4").all_text_contents()
    page.emulate_media(color_scheme="dark")
    sheets = PdfDocument(page.pdf(format="A4"))
    page.emulate_media(color_scheme="light")
    assert page.locator("details[open]").count() == 0
    printed = [sheet.get_textpage() for sheet in sheets]
    for sheet, text in zip(sheets, printed, strict=True):
        boxes = np.array([text.get_rect(k) for k in range(text.count_rects())])
        assert boxes[:, 2].max() < sheet.get_width() - 30
        lowest = boxes[boxes[:, 1].argmin()]
        assert text.get_text_bounded(0, lowest[1], 1000, lowest[3]).strip() not in headings
    whole = squeezed("".join(text.get_text_range() for text in printed))
    assert [one for one in [*rows, *commands] if squeezed(one) not in whole] == []
    first = sheets[0].render(scale=0.5).to_numpy()
    assert first.mean() > 230 and first.min() < 100


def selection(page):
    page.evaluate("new Promise(requestAnimationFrame)")
    ends = page.locator("#inputs .ends:visible input").all()
    return [page.locator("#selected").inner_text(), *(end.input_value() for end in ends)]


def swipe(page, canvas, across, down):
    """A real touch, which the browser may take for a scroll. It starts a third of the way along."""
    canvas.evaluate("canvas => canvas.scrollIntoView({block: 'center'})")
    box, session = canvas.bounding_box(), page.context.new_cdp_session(page)
    before = page.evaluate("scrollY + document.getElementById('inputs').scrollTop")
    for step in range(9):
        x, y = box["x"] + box["width"] / 3 + across * step / 8, box["y"] + 30 + down * step / 8
        kind = "touchMove" if step else "touchStart"
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y}]})
    page.wait_for_timeout(120)  # or else it is a fling
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    return page.evaluate("scrollY + document.getElementById('inputs').scrollTop") - before


def test_a_selection_survives_a_touch_scroll_and_a_tap(browser, report):
    phone = {"viewport": {"width": 380, "height": 740}, "has_touch": True, "is_mobile": True}
    with opened(browser, report, **phone) as page:
        first, second = page.locator("#inputs canvas").all()[:2]
        nothing = selection(page)
        assert swipe(page, first, 50, 3) == 0
        made = selection(page)
        assert len(made) == 3 and made[0] != nothing[0]
        for canvas in (first, second):
            assert swipe(page, canvas, 12, -150) > 50
            assert selection(page) == made
        first.tap()
        assert selection(page) == made
        page.locator("#inputs .ends button").first.tap()
        assert selection(page) == nothing


def test_a_selection_survives_a_right_click_and_its_ends_can_be_typed(page):
    axes = json.loads(page.locator("#linked-data").text_content())["inputs"]
    place = [axis["name"] for axis in axes].index("mass")
    canvas = page.locator("#inputs canvas").nth(place)
    canvas.press("ArrowUp")
    for end, typed in (("from", "2e3"), ("to", "100000"), ("to", "nonsense")):
        page.get_by_label(f"mass: {end}").fill(typed)
        page.get_by_label(f"mass: {end}").press("Enter")
        made = selection(page)
    masses = 10 ** np.array(axes[place]["values"])
    kept = np.sum((masses >= 2e3) & (masses <= 1e5))
    assert kept and made == [f"{kept} of {len(masses)} samples kept", "2000", "1e5"]
    canvas.click(button="right")
    page.mouse.move(canvas.bounding_box()["x"] + 5, canvas.bounding_box()["y"] + 20)
    assert selection(page) == made
    canvas.click()
    assert len(selection(page)) == 1


def test_everything_can_be_reached_and_used_by_keyboard(page):
    stops = "a, button:enabled:not([tabindex='-1']), summary, #inputs canvas, #relative"
    wanted = page.locator(stops).locator("visible=true")
    page.evaluate("addEventListener('focusin', event => event.target.dataset.reached = 1)")
    wanted.first.focus()
    for _ in range(wanted.count() - 1):
        page.keyboard.press("Tab")
    assert wanted.evaluate_all("all => all.every(one => one.dataset.reached)")

    tabs = page.locator("#figure-compared [role=tab]")
    tabs.first.focus()
    for key, chosen in (("ArrowRight", 1), ("End", -1), ("ArrowRight", 0), ("ArrowLeft", -1)):
        page.keyboard.press(key)
        expect(tabs.nth(chosen)).to_be_focused()
        shown = page.locator("#figure-compared .view:visible")
        expect(shown).to_have_attribute("aria-label", tabs.nth(chosen).inner_text())

    page.locator("#inputs canvas[aria-label=scheme]").press("ArrowRight")
    assert selection(page)[1:] == ["$x^$", "$x^$"]
    page.keyboard.press("ArrowRight")
    assert selection(page)[1:] == ["_new", "_new"]
    page.keyboard.press("Escape")
    assert len(selection(page)) == 1


def saved(page, figure, kind):
    with page.expect_download() as download:
        figure.get_by_role("button", name=f"Save {kind}").press("Enter")
    return download.value.suggested_filename, download.value.path().read_bytes()


def test_a_saved_figure_has_all_its_panels_and_its_key(page):
    page.get_by_role("tab", name="Smoothed").click()
    figure = page.locator("#figure-runs figure:visible")
    expect(figure.locator("code")).to_have_text("nroy plot DIR runs --smoothed")
    keys, panels = figure.locator(".key li").all_inner_texts(), figure.locator("img").count()
    (name, drawing), (_, picture) = saved(page, figure, "SVG"), saved(page, figure, "PNG")
    root = ElementTree.fromstring(drawing)
    assert name == "runs-smoothed.svg" and len(keys) > 2 and panels > 1
    assert {"Runs against observations: Smoothed", "</script>", *keys} <= set(root.itertext())
    ids = [node.get("id") for node in root.iter() if node.get("id")]
    assert len(set(ids)) == len(ids) and sum(one.endswith("figure_1") for one in ids) == panels
    assert set(re.findall(r'(?:href="|url\()#([^")]+)', drawing.decode())) <= set(ids)
    image = imread(io.BytesIO(picture))
    zoom = image.shape[1] / float(root.get("width"))
    assert zoom > 2
    for part in root.findall("{*}svg"):  # each panel, and each mark of the key
        x, y, width, height = (
            round(zoom * float(part.get(k))) for k in ("x", "y", "width", "height")
        )
        assert image[y : y + height, x : x + width, :3].min() < 0.95


def contrast(page, selector):
    """Of its text against the page, as WCAG defines it."""
    colours = page.locator(selector).first.evaluate(
        "one => [getComputedStyle(one).color, getComputedStyle(document.body).backgroundColor]"
    )
    rgb = np.array([re.findall(r"\d+", colour)[:3] for colour in colours], float) / 255
    light = ((rgb + 0.055) / 1.055) ** 2.4 @ [0.2126, 0.7152, 0.0722] + 0.05
    return light[0] / light[1]


def test_dark_mode_has_light_text_and_keeps_the_figures_colours(page):
    canvas = page.locator("#inputs canvas").first
    before = canvas.evaluate("c => c.toDataURL()")
    page.emulate_media(color_scheme="dark")
    page.evaluate("new Promise(requestAnimationFrame)")
    for selector in ("h1", ".answer", "dt", "nav a", "td", "th", ".note"):
        assert contrast(page, selector) > 4.5
    expect(page.locator(".paper").first).to_have_css("background-color", "rgb(255, 255, 255)")
    assert canvas.evaluate("c => c.toDataURL()") != before
    page.emulate_media(color_scheme="light")
