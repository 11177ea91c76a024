"""index.html and the MLflow UI, in Chromium."""

import os
import shutil
import socket

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.tracking.records import read_records
from tests.support import PAIR, free_port, record_launch, started, wait_for

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("chromium") or not shutil.which("chromedriver"), reason="needs Chromium"),
]


@pytest.fixture
def browser(tmp_path, monkeypatch):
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


def test_a_cell_leads_to_its_run_and_its_metrics(store, command, browser, tmp_path):
    plan, port = make_plan([PAIR], seeds=2, only=["source=photo"]), free_port()
    record_launch(store, plan, lambda run: 41.25 + 10 * run.spec.seed + 20 * (run.spec.method.name == "cperb"))
    (wanted,) = [r for r in read_records(store).values() if r.spec.method.name == "cperb" and r.spec.seed == 1]
    with started("ui", "--store", store.folder, "--port", port):
        assert command("report", "--store", store.folder, "--port", port, "--out", "out").returncode == 0
        browser.get((tmp_path / "out/index.html").as_uri())
        assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
        assert "sdgbench run table-07" in browser.find_element(By.ID, "missing").text

        cell = browser.find_element(By.XPATH, "//tr[td='CPerb']/td[4]/details")
        assert cell.text == "66.2 ± 7.1"
        cell.find_element(By.TAG_NAME, "summary").click()
        assert "seed 0: 61.25; seed 1: 71.25" in cell.text
        wait_for(lambda: listens(port))
        cell.find_element(By.LINK_TEXT, wanted.id).click()

        def shown():
            return browser.find_element(By.TAG_NAME, "body").text

        wait_for(lambda: "accuracy/sketch" in shown(), 120)
        assert "71.25" in shown()
        assert wanted.name in shown()
