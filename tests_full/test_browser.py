"""Chromium on the live page, while a shop trades. Screenshots are left in the test's temporary folder."""

import json
import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from stream_app import fit
from stream_app.offline.shop import ARMS, Shop
from tests.kafka import PATIENCE, eventually

WIDE, NARROW = {"width": 1200, "height": 900}, {"width": 360, "height": 740}
HOSTILE = ["<script>alert(1)</script>", "=1+1", '"><img src=x onerror=alert(1)>' + "W" * 70]

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture
def page():
    """Fails the test on any dialog, script error, or breach of the security policy."""
    path = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    assert path, "install chromium, or set CHROMIUM to its path"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path)
        tab, faults = browser.new_page(viewport=WIDE), []
        tab.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.dismiss())
        tab.on("pageerror", faults.append)
        tab.on("console", lambda message: "Policy" in message.text and faults.append(message.text))
        yield tab
        browser.close()
    assert not faults


class Trade:
    def __init__(self, deployment):
        self._deployment, self._shop, self._kinds = deployment, Shop(), []
        self._producer, self._assignments = deployment.producer(), deployment.consumer("assignments")

    def step(self, visitors=120):
        kinds, features = self._shop.visitors(visitors)
        for kind, each in zip(kinds, features, strict=True):
            self._send("visits", experiment="checkout", visitor_id=len(self._kinds), features=each)
            self._kinds.append(kind)
        for record in self._assignments.consume(10_000, 0.2):
            served = json.loads(record.value())
            if self._shop.converts(self._kinds[int(served["visitor_id"])], served["arm"]):
                self._send("rewards", visitor_id=served["visitor_id"], timestamp=served["timestamp"])
        self._producer.flush()

    def _send(self, topic, **event):
        self._producer.produce(self._deployment.topic(topic), json.dumps(event))


def apply(deployment, **settings):
    lines = [f"{key} = {json.dumps(value)}" for key, value in settings.items()]
    (file := deployment.folder / "experiment.toml").write_text("\n".join([*lines, 'reward.window = "2s"']))
    deployment.json("apply", file)


def fits_on_a_phone(page, picture):
    page.set_viewport_size(NARROW)
    page.screenshot(path=picture, full_page=True)
    width = page.evaluate("document.documentElement.scrollWidth")
    page.set_viewport_size(WIDE)
    return width <= NARROW["width"]


def test_the_page_follows_a_live_run_without_being_reloaded(deployment, page, tmp_path):
    model = fit(Shop().history(6000)[1], reward="ordered")
    model.save(tmp_path / "shop.model")
    worker = deployment.worker(session_timeout="30s").wait_until_ready()
    home, requests = f"http://127.0.0.1:{worker.port}/", []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(home)
    expect(page.locator("h1")).to_have_text("No experiments yet")

    apply(deployment, name="checkout", arms=ARMS, model="shop.model")
    expect(page.locator(".headline")).to_have_text("No visitor has been enrolled yet.")
    trade = Trade(deployment)
    eventually(lambda: trade.step() or page.locator("header .finished").count(), patience=3 * PATIENCE)
    expect(page.locator(".headline")).to_contain_text("beat classic")
    expect(page.locator(".lift")).to_have_count(2)
    expect(page.locator(".allocation")).to_have_count(len(model.groups))
    expect(page.locator(".rule")).to_have_text(list(model.rules().values()))
    page.screenshot(path=tmp_path / "wide.png", full_page=True)
    assert fits_on_a_phone(page, tmp_path / "narrow.png")

    apply(deployment, name="odd names", arms=HOSTILE)
    deployment.visit("odd names", range(10**6, 10**6 + 1000))
    expect(page.get_by_role("link", name="odd names")).to_contain_text("1 health alert")
    page.screenshot(path=tmp_path / "list.png")
    page.get_by_role("link", name="odd names").click()
    expect(page.locator(".arms tbody th")).to_have_text(HOSTILE)
    expect(page.locator(".problem")).to_contain_text("no reward has ever joined")
    assert fits_on_a_phone(page, tmp_path / "odd-names.png")
    deployment.json("stop", "odd names", "--serve", "=1+1")
    expect(page.locator(".notice").first).to_have_text("Stopped: everyone gets =1+1.")

    worker.process.kill()
    expect(page.get_by_role("status")).to_have_text("The worker does not answer")
    assert all(url.startswith(home) for url in requests)

    deployment.json("report", "checkout", "-o", report := tmp_path / "report.html")
    page.goto("about:blank")
    requests.clear()
    page.goto(report.as_uri())
    expect(page.locator(".headline")).to_contain_text("beat classic")
    expect(page.locator(".lift .plot").first).to_have_css("height", "170px")  # its style is allowed
    assert requests == [report.as_uri()]
