"""The page in Chromium."""

import json
import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from federated.text import printable
from tests.report.names import COLUMN, REGIONS, SITES

QUIET = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1000,900"
)


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("chromium and chromedriver are not both on the PATH.")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    options.arguments.extend(QUIET.split())
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # without which it does not start as root
    # Given its driver, Selenium neither downloads one nor reports its use.
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


@pytest.mark.parametrize("study", ["everything", "comparison"])
def test_it_opens_alone_with_no_request_and_no_error_and_names_stay_text(browser, folder_of, tmp_path, study):
    address = shutil.copy(folder_of(study) / "restricted" / "report.html", tmp_path / "sent.html").as_uri()
    browser.get_log("performance")
    browser.get(address)
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    asked = {e["params"]["request"]["url"] for e in events if e["method"] == "Network.requestWillBeSent"}
    assert {url for url in asked if not url.startswith("data:")} == {address}
    assert browser.get_log("browser") == []
    widths = browser.execute_script("return [...document.images].map(image => image.naturalWidth)")
    assert len(widths) == 9
    assert min(widths) > 300
    assert browser.execute_script("return [document.scripts.length, typeof x]") == [1, "undefined"]
    assert browser.find_elements(By.CSS_SELECTOR, "i, u, b") == []
    text = browser.execute_script("return document.body.innerText")
    assert [name for name in (*map(printable, SITES), REGIONS[0], COLUMN) if name not in text] == []
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")


def test_the_edges_sort_by_number_and_by_name_and_keep_their_rows(browser, folder_of):
    browser.get((folder_of("everything") / "restricted" / "report.html").as_uri())
    table = browser.find_element(By.CSS_SELECTOR, ".long table")

    def rows(heading=None):
        if heading:
            table.find_element(By.XPATH, f".//button[.='{heading}']").click()
        script = "return [...arguments[0].tBodies[0].rows].map(row => [...row.cells].map(c => c.textContent))"
        return browser.execute_script(script, table)

    before = rows()
    by_edge = sorted(before, key=lambda row: int(row[0]))
    assert before != by_edge != sorted(before)  # so that neither no sort nor a sort as text would pass
    assert rows("Edge") == by_edge
    assert rows("Edge") == by_edge[::-1]
    numbers = [int(row[1].split()[0][1:]) for row in rows("Region A") if row[1].startswith("r")]
    assert numbers == sorted(numbers)
    assert numbers[0] < 10 <= numbers[-1]
