"""The page in a real browser."""

import os
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from projects import WANTED, play, scene, shown_in, stored

import osal
from osal.project.folder import ProjectFolder

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
KEYS = {"ant": "1", "bee": "2", "cat": "3", "unknown": "u"}

pytestmark = pytest.mark.skipif(not (CHROMIUM or os.environ.get("CI")), reason="needs Chromium on the PATH")
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    assert CHROMIUM
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-quic", "--no-proxy-server"])


@pytest.fixture
def page(browser, address):
    """It must raise no error, and ask nothing of any other address."""
    page, errors, requests = browser.new_page(), [], []
    page.on("pageerror", errors.append)
    page.on("request", lambda request: requests.append(request.url))
    yield page
    page.close()
    assert not errors
    assert all(url.startswith(address) for url in requests)


def visit(page, address):
    page.goto(address)
    expect(page.locator("figure")).to_have_count(18)


def names(locator):
    return locator.locator("img").evaluate_all("images => images.map(image => image.alt)")


def test_from_single_keys_to_confirmed_groups(page, address, project):
    visit(page, address)
    expect(page.get_by_text("Each image gets one label")).to_be_visible()
    first = names(page.locator("figure"))
    for key in ["Enter", *(KEYS[shown_in(name)] for name in first)]:
        page.keyboard.press(key)
    expect(page.locator("#title")).to_have_text("Batch 2")
    assert stored(project) == (before := {name: shown_in(name) for name in first})

    group = page.locator("section").filter(has=page.locator("figure:nth-child(2)")).first
    suggestion, (mistake, *others) = group.locator("h3").inner_text().rstrip("?"), names(group)
    group.locator("figure").first.click()
    expect(group.get_by_role("button")).to_contain_text(f"Confirm {len(others)} ")
    page.keyboard.press("s")
    page.keyboard.press("Enter")
    expect(page.locator("figure.answered")).to_have_count(1 + len(others))
    assert stored(project) == before | dict.fromkeys(others, suggestion) | {mistake: "skip"}
    page.keyboard.press("z")
    expect(page.locator("figure.answered")).to_have_count(1)
    page.reload()
    expect(page.locator("figure.answered")).to_have_count(1)
    assert stored(project) == before | {mistake: "skip"}


def test_a_failed_save_is_shown_and_not_taken_for_an_answer(page, address, project):
    visit(page, address)
    page.route("**/api/answer", lambda route: route.abort())
    page.keyboard.press("1")
    expect(page.get_by_role("alert")).to_contain_text("Not saved")
    expect(page.locator("figure.answered")).to_have_count(0)
    page.unroute("**/api/answer")
    page.keyboard.press("2")
    expect(page.get_by_role("status")).to_have_text("Saved")
    expect(page.get_by_role("alert")).to_be_hidden()
    assert list(stored(project).values()) == ["bee"]


def test_keys_and_clicks_keep_their_order_while_a_save_is_slow(page, address, project):
    visit(page, address)
    shown = names(page.locator("figure"))
    with ProjectFolder(project).writing():
        for place, key in ((3, "1"), (7, "2"), (5, "3")):
            page.locator("figure").nth(place).click()
            page.keyboard.press(key)
    expect(page.locator("figure.answered")).to_have_count(3)
    assert stored(project) == {shown[3]: "ant", shown[7]: "bee", shown[5]: "cat"}


def test_search_and_the_larger_view_keep_names_as_text(page, address, project):
    name = '<img src=x onerror="throw 1">'
    visit(page, address)
    page.keyboard.press("/")
    page.keyboard.type(name)
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Add the class").click()
    expect(page.locator(".class span")).to_have_text([*WANTED, name, "unknown", "skip"])
    page.keyboard.press("/")
    page.keyboard.type("ONERR")
    page.keyboard.press("Enter")
    expect(page.locator("figure.answered")).to_have_text(name)
    page.keyboard.press("Space")
    expect(page.locator("#large p")).to_have_text(names(page.locator("figure"))[1])
    assert list(stored(project).values()) == [name]


def test_more_like_this_review_and_audit(page, address, project, tmp_path):
    answered = play(project, shown_in, budget=12)
    visit(page, address)
    scene(2, np.random.default_rng(9)).save(tmp_path / "example.png")
    page.locator("#photo").set_input_files(tmp_path / "example.png")
    expect(page.locator("#title")).to_have_text("More like example.png")
    assert {shown_in(name) for name in names(page.locator("figure"))[:3]} == {"cat"}
    page.keyboard.press("m")
    expect(page.locator("#title")).to_contain_text("More like day")

    page.locator("#review").select_option("All answers")
    expect(page.locator("figure")).to_have_count(len(answered))
    changed = names(page.locator("figure"))[0]
    page.keyboard.press("s")
    expect(page.locator("figure").first).to_have_text("skip")
    assert stored(project)[changed] == "skip"

    page.get_by_role("button", name="Audit").click()
    expect(page.locator("#title")).to_have_text("Audit")
    page.keyboard.press("a")
    page.keyboard.press("u")
    expect(page.locator("#title")).to_have_text("Batch 2")
    assert osal.status(project).audit.knowns.value == 0
