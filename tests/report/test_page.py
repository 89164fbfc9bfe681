import os
import shutil

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from brainlayers.report.page.chapters import Chapter
from brainlayers.report.page.html import write_report
from brainlayers.report.page.parts import Figure, Section, Table
from brainlayers.report.page.references import cited
from brainlayers.report.page.style import panels

LABEL = "<script>document.title = 'ran'</script>"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


def open_alone(browser, report, tmp_path):
    """The page, copied away from its folder and opened offline, with its figures and links checked."""
    page = browser.new_context(offline=True).new_page()
    fetched, errors = [], []
    page.on("request", lambda request: fetched.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    alone = tmp_path / "alone.html"
    shutil.copy(report / "index.html", alone)
    page.goto(alone.as_uri())
    assert [url for url in fetched if not url.startswith("data:")] == [alone.as_uri()]
    assert errors == []
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) == len(list((report / "figures").glob("*.svg")))
    assert min(widths) > 0
    assert page.evaluate("[...document.links].every(link => document.getElementById(link.hash.slice(1)))")
    assert page.locator("h2").first.inner_text() == "Findings"
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    return page


@pytest.fixture
def report(tmp_path):
    canvas, (axes,) = panels(1)
    axes.set_title(LABEL)
    rows = pd.DataFrame({"roi": [LABEL, "=1+1"], "score": [-0.25, None], "p": [0.00012, 0.5]})
    blocks = [LABEL, Figure("../plot", canvas, LABEL), Table("scores", rows, LABEL)]
    section = Section(LABEL, [LABEL], blocks, [LABEL], LABEL)
    write_report([Chapter("toy", simulated=True, sections={"toy-rsa": section})], tmp_path / "report")
    return tmp_path / "report"


def test_labels_stay_text_in_the_browser(browser, report, tmp_path):
    page = open_alone(browser, report, tmp_path)
    assert page.title() == "brainlayers report"
    assert page.locator("td").all_inner_texts() == [LABEL, "-0.250", "0.00012", "=1+1", "–", "0.5"]
    assert "toy (simulated)" in page.locator("#findings").inner_text()


def test_exported_files_are_inert_and_labelled_simulated(report):
    table = pd.read_csv(report / "tables/toy-rsa-scores.tsv", sep="\t")
    assert table.loc[1, "roi"] == "'=1+1"
    assert table.loc[0, "score"] == -0.25
    assert table["simulated"].all()
    (figure,) = (report / "figures").iterdir()
    assert "simulated data" in figure.read_text()
    assert "<script>" not in figure.read_text()


@pytest.mark.pipeline
def test_the_real_report_leads_with_real_data_and_resnet18(browser, root, tmp_path):
    page = open_alone(browser, root / "data/report", tmp_path)
    studies = page.locator("#findings h3").all_inner_texts()
    assert studies[:2] == ["Scorecard", "objects92"]
    assert page.locator("figure code").first.inner_text() == "figures/scorecard-ranking.svg"
    assert set(studies[-2:]) == {"characters_sim (simulated)", "objects_sim (simulated)"}
    assert "resnet18" in page.locator("#findings li").first.inner_text()
    assert "two-minute demonstration" in page.locator("body").inner_text()


def test_references_are_the_works_that_the_methods_name_by_their_first_author():
    works = cited("After Gwilliams and King (2017), Steiger (1980) and Kay et al. 2013, on a Song.")
    assert [work.split()[0] for work in works] == ["Gwilliams", "Kay", "Steiger"]
