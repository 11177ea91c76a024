"""index.html and the MLflow UI, in Chromium."""

import io
import os
import re
import shutil
import socket
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By

from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.records import read_records
from sdgbench.orchestrator.training.events import Diverged, Exhibited, Finished, Progress
from tests.support import PAIR, client, free_port, in_process, record_launch, started, wait_for

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("chromium") or not shutil.which("chromedriver"), reason="needs Chromium"),
]

CONFUSION = {"name": "confusion", "benchmark": "demo", "method": "erm", "figure": "confusion"}
GRID = CONFUSION | {"name": "grid", "method": "cperb", "figure": "lines", "grid": {"lambda": [1, 5], "lr": [0.1, 0.2]}}


def outcome(run):
    value = 41.25 + 10 * run.spec.seed + 20 * (run.spec.method.name == "cperb")
    scores = {evaluation.key: value for evaluation in run.evaluations}
    np.savez(matrix := io.BytesIO(), counts=np.diag(range(10)))  # the class 0 has no images
    return [
        Progress(5, 10, {"loss/total": 2.0}),
        *(Exhibited(exhibit.name, matrix.getvalue()) for exhibit in run.exhibits),
        Finished(10, scores | {"loss/total": 1.0 + run.spec.seed / 2}),
    ]


@pytest.fixture(scope="module")
def made(empty_store, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("browser"), free_port()
    store = Store(shutil.copytree(empty_store, folder / "store"))
    record_launch(store, make_plan([PAIR], seeds=2, only=["source=photo"]), outcome)
    record_launch(store, make_plan([GRID, CONFUSION], scale="smoke"), outcome)
    sweeps = "pair", "grid", "confusion", "paper"
    in_process("report", *sweeps, "--store", store.folder, "--port", port, "--out", "out", cwd=folder, status=0)
    return SimpleNamespace(store=store, port=port, page=(folder / "out/index.html").as_uri())


@pytest.fixture
def browser(tmp_path, monkeypatch):
    """With a fresh profile, since MLflow remembers which kind of pages a user chose."""
    monkeypatch.setenv("SE_OFFLINE", "true")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = ["headless", "disable-gpu", "disable-quic", "no-first-run", "window-size=1400,900"]
    flags += ["disable-background-networking", "disable-component-update", "disable-sync", "disable-dev-shm-usage"]
    flags += [f"user-data-dir={tmp_path / 'profile'}", "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    for flag in flags + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def text(browser):
    return browser.execute_script("return document.body.innerText")


def cperbs_cell(browser):
    return browser.find_element(By.XPATH, "//section[h2='pair']//tr[td='CPerb']/td[4]")


def test_the_printed_address_shows_runs_and_its_examples_find_them(made, browser):
    records = read_records(made.store).values()
    pacs = [record for record in records if record.spec.dataset == "pacs"]
    with started("ui", "--store", made.store.folder, "--port", made.port, stderr=subprocess.PIPE, text=True) as server:
        printed = "".join(server.stderr.readline() for _ in range(3))
        addresses = dict(re.findall(r"(\w+): (http://\S+)", printed))
        assert list(addresses) == ["demo", "pacs"], printed
        wait_for(lambda: listens(made.port))
        # Without the token, an address asks for it, and then leads where it should.
        token = re.search(r"\?token=(\w+)", addresses["pacs"])
        browser.get(addresses["pacs"].replace(token[0], ""))
        browser.find_element(By.NAME, "token").send_keys(token[1], Keys.ENTER)
        wait_for(lambda: all(record.name in text(browser) for record in pacs), 120)

        # Another experiment's example, and then this one's.
        box = browser.find_element(By.CSS_SELECTOR, "input[data-testid='search-box']")
        for dataset, count in {"demo": 0, "pacs": 4}.items():
            description = client(made.store.folder).get_experiment_by_name(dataset).tags["mlflow.note.content"]
            box.send_keys(Keys.CONTROL, "a")
            box.send_keys(re.search(r"``(.*)``", description)[1], Keys.ESCAPE, Keys.ENTER)
            wait_for(lambda count=count: f"{count} matching runs" in text(browser), 60)

        browser.get(made.page)
        (wanted,) = [record for record in pacs if record.spec.method.name == "cperb" and record.spec.seed == 1]
        (cell := cperbs_cell(browser)).find_element(By.TAG_NAME, "button").click()
        cell.find_element(By.LINK_TEXT, wanted.id).click()
        score = re.search(r"such as `(.*?)`", description)[1]
        wait_for(lambda: score in text(browser), 120)
        assert "71.25" in text(browser)
        assert wanted.name in text(browser)


def test_the_page(made, browser):
    browser.get(made.page)
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    check_contents(browser)
    check_panel(browser)

    grid = browser.find_element(By.XPATH, "//section[h2='grid']")
    captions = [image.get_attribute("alt") for image in grid.find_elements(By.TAG_NAME, "img")]
    for caption, words in zip(captions, ["evenly spaced", "The effect of each axis", "lambda by lr"], strict=True):
        assert words in caption
    curves = browser.find_elements(By.XPATH, "//section[h2='pair']//div[@class='curves']/figure")
    assert [figure.find_element(By.TAG_NAME, "figcaption").text for figure in curves] == ["ERM", "CPerb"]
    assert [title.get_attribute("textContent") for title in curves[1].find_elements(By.CSS_SELECTOR, "g > title")] == [
        "From Photo, loss: 1.25 at step 10",
        "From Photo, targets: 66.25 at step 10",
        "From Photo, validation: 66.25 at step 10",
    ]
    assert "A grey row is a class with no images" in browser.find_element(By.XPATH, "//section[h2='confusion']").text
    assert not re.findall(r"grid:? grid|\d new", text(browser))
    assert "It needs 16 runs: 4 finished, 12 not started. DIR stands for the folder" in text(browser)
    check_narrow_window(browser)


def test_the_winners_are_in_view_and_a_phone_breaks_no_word(store, browser, tmp_path):
    search = {"name": "search", "benchmark": "pacs", "source": "photo", "search": {"draws": 2}}
    search["rows"] = {"CPerb with a long name": {"method": "cperb"}, "DSU": {"method": "dsu"}}
    grid = {"name": "grid", "benchmark": "pacs", "source": "photo", "method": "cperb"}
    grid["grid"] = {"lambda": [0.1, 5], "weight_decay": [0.00001, 0.001], "split": ["p4-equal"]}
    plan = make_plan([search, grid], seeds=1)
    record_launch(store, plan, lambda run: Diverged(3) if run.spec.method.name == "dsu" else outcome(run))
    in_process("report", "search", "grid", "--store", store.folder, "--out", "out", cwd=tmp_path, status=0)
    browser.get((tmp_path / "out/index.html").as_uri())

    resize(browser, 1280)
    box = browser.find_element(By.XPATH, "//div[table//th='Chosen by']")
    assert "cperb.lambda=" in box.text
    assert box.get_property("scrollWidth") == box.get_property("clientWidth")

    resize(browser, 390)
    words = browser.execute_script("""
        const found = [], texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
        while (texts.nextNode()) {
            const node = texts.currentNode, range = new Range();
            const isShown = node.parentElement.closest("[id^=sweep] :is(td, th, .caption, figcaption)");
            for (const word of isShown ? node.data.matchAll(/\\S+/g) : []) {
                range.setStart(node, word.index);
                range.setEnd(node, word.index + word[0].length);
                found.push([word[0], range.getClientRects().length]);
            }
        }
        return found;
    """)
    assert {"lambda=0.1,", "weight_decay=1e-05,"} <= {word for word, _ in words}
    assert [word for word, lines in words if lines > 1] == []
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 390


def resize(browser, width):
    size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)


def check_contents(browser):
    first, *items, _ = browser.find_elements(By.CSS_SELECTOR, "nav li")
    assert first.text == "confusion complete"
    assert [item.text for item in items[:2]] == ["grid complete", "pair 2 of 10 cells"]
    assert [item.text[:8] for item in items[2:]] == [f"table-{number:02}" for number in range(1, 13)]
    assert re.search(r" 2 of 75 cells\b", items[2].text)
    assert items[8].text.endswith("no results yet")
    items[8].find_element(By.TAG_NAME, "a").click()
    assert "sdgbench run table-07" in browser.find_element(By.CSS_SELECTOR, ":target").text


def check_panel(browser):
    cell = cperbs_cell(browser)
    button, panel = cell.find_element(By.TAG_NAME, "button"), cell.find_element(By.CLASS_NAME, "runs")
    assert cell.text == "66.2 ± 7.1"
    for close in (
        ActionChains(browser).send_keys(Keys.ESCAPE).perform,
        browser.find_element(By.XPATH, "//h2[.='pair']").click,
        panel.find_element(By.CLASS_NAME, "close").click,
    ):
        button.click()
        assert "seed 0: 61.25; seed 1: 71.25" in panel.text
        close()
        assert not panel.is_displayed()


def check_narrow_window(browser):
    resize(browser, 390)
    found = browser.execute_script("""
        const all = selector => [...document.querySelectorAll(selector)];
        all(".scroll").forEach(box => box.scrollLeft = 9999);
        return {
            page: document.documentElement.scrollWidth,
            scrolled: all(".scroll:has(table)").filter(box => box.scrollLeft > 0).length,
            names: all("td.label:first-child").map(cell => cell.getBoundingClientRect().left),
            // Figures have text of 8 points, at 200 dots an inch.
            figures: all("img").map(image => 8 / 72 * 200 * image.width / image.naturalWidth),
            charts: all("svg text").map(text => parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a),
        };
    """)
    assert found["page"] <= 390
    assert found["scrolled"] > 0
    assert min(found["names"]) >= 0
    assert min(found["figures"] + found["charts"]) >= 10
