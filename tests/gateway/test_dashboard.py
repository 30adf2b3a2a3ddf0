"""The dashboard in Chromium, over a real worker. Every name is markup."""

import threading
import time
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from engine.demo import work_until
from engine.gateway.access import Right
from tests.gateway.support import gateway, publish, request
from tests.support.cli import Engine, wait_for

CAMPAIGN = "../<img src=x onerror=document.title='owned'> & #?"
WINNER, LOSER = "<b>red</b>", '"><script>document.title="owned"</script>'
PAGE = "/#" + urlencode({"campaign": CAMPAIGN})


@pytest.fixture
def page(browser):
    """Fails the test on any script error, or request to another host."""
    page, faults = browser.new_page(locale="en-US"), []
    page.on("pageerror", faults.append)
    page.on("console", lambda it: "Content Security" in it.text and faults.append(it.text))
    page.on("request", lambda it: it.url.startswith("http://127.0.0.1:") or faults.append(it.url))
    yield page
    assert not faults and page.title() != "owned"
    page.close()


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    engine, stop = Engine(tmp_path_factory.mktemp("live")), threading.Event()
    arms = [WINNER, LOSER, "__proto__"]
    engine.apply(**{CAMPAIGN: {"arms": arms, "context": {"site": "category"}}})
    worker = threading.Thread(target=work_until, args=[stop, engine.backend])
    worker.start()
    try:
        wait_for(lambda: engine.documents(engine.topics.policies))
        start = int(time.time() * 1000) - 3_600_000
        event = {"campaign": CAMPAIGN, "context": {"site": "<i>news</i>"}}
        shown = [event | {"id": n, "ts": start + 500 * n, "arm": arms[n % 3]} for n in range(6000)]
        engine.send("impressions", [*shown, shown[0] | {"id": "x", "arm": "<u>stray</u>"}])
        engine.send("clicks", [{"id": it["id"], "ts": it["ts"] + 9000} for it in shown[::15]])
        wait_for(lambda: status_of(engine)["arms"][WINNER]["probability"] > 0.9)
        with gateway(engine.backend) as engine.url:
            yield engine
    finally:
        stop.set()
        worker.join()


def status_of(engine):
    return engine.documents(engine.topics.status)[CAMPAIGN]


def confirm(page, label, subject):
    page.get_by_role("button", name=f"{label} {subject}", exact=True).click()
    page.get_by_role("dialog").get_by_role("button", name=label).click()


@pytest.mark.parametrize("width", [1280, 360])
def test_names_stay_text_and_the_pages_fit(page, live, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(live.url)
    for opened in (False, True):
        expect(page.get_by_text(WINNER).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.locator("main :is(img, script)").count() == 0
        if not opened:
            page.get_by_role("link", name=CAMPAIGN).click()
            expect(page.locator("h1")).to_contain_text(CAMPAIGN)
    expect(page.get_by_label("Warnings")).to_contain_text("<u>stray</u>")
    expect(page.get_by_role("row").filter(has_text="<i>news</i>")).to_contain_text(WINNER)
    expect(page.get_by_role("img", name="by age")).to_be_visible()


def test_pausing_and_rolling_back_reach_the_policy(page, live):
    page.goto(live.url + PAGE)
    confirm(page, "Pause", LOSER)
    expect(page.locator("#toast")).to_contain_text("In effect: paused")
    page.get_by_role("button", name="Roll back").click()
    page.get_by_label("Version").select_option("1")
    page.get_by_role("dialog").get_by_role("button", name="Roll back").click()
    expect(page.get_by_text("Held at the weights of version 1")).to_be_visible()
    question = {"campaign": CAMPAIGN, "id": 1, "candidates": [LOSER]}
    assert request(live.url, "/v1/choose", question).status == 404
    assert status_of(live)["arms"][WINNER]["probability"] < 0.7
    confirm(page, "Unfreeze", CAMPAIGN)
    wait_for(lambda: status_of(live)["arms"][WINNER]["probability"] > 0.9)


def test_a_page_on_another_origin_changes_nothing(browser, live, url):
    page = browser.new_page(bypass_csp=True)
    page.goto(f"{url}/healthz")
    order = {"campaign": CAMPAIGN, "action": "pause"}
    post = "([url, it]) => fetch(url, {method: 'POST', mode: 'no-cors', body: JSON.stringify(it)})"
    page.evaluate(f"{post}.then(() => 0, () => 0)", [f"{live.url}/v1/changes", order])
    page.close()
    assert b'route="/v1/changes",status="403"' in request(live.url, "/metrics").body
    assert not live.documents(live.topics.campaigns)[CAMPAIGN]["paused"]


def test_it_asks_for_the_operate_token(page, live):
    with gateway(live.backend, tokens={Right.OPERATE: ["right"], Right.READ: ["wrong"]}) as url:
        page.goto(url)
        for token, then in (("wrong", "may not operate"), ("right", CAMPAIGN)):
            page.get_by_label("operate token").fill(token)
            page.keyboard.press("Enter")
            expect(page.get_by_text(then)).to_be_visible()


def test_a_thousand_campaigns_are_paged_searched_and_drawn(page, live, embedded_engine):
    lift, rate = {"value": 0.2, "low": 0.1, "high": 0.3}, {"mean": 0.02, "low": 0.01, "high": 0.03}
    group = {"share": 0.5, "impressions": 10, "rate": rate}
    status = status_of(live) | {
        "gain": lift,
        "timeline": [{"start_ms": 0, "end_ms": 60_000, "impressions": {WINNER: 3, "gone": 1}}],
        "experiment": {
            "groups": {"main": group | {"lift": lift}, "control": group | {"lift": None}}
        },
    }
    statuses = {f"campaign-{n}": status for n in range(1000)}
    publish(embedded_engine, embedded_engine.topics.status, **statuses)
    with gateway(embedded_engine.backend) as url:
        page.goto(url)
        expect(page.locator("tbody tr")).to_have_count(50)
        page.get_by_label("Find").press_sequentially("n-777")
        expect(page.locator("tbody tr")).to_contain_text(["+20%"])
        page.get_by_role("link", name="campaign-777").click()
        expect(page.get_by_role("row", name="main")).to_contain_text("+10% to +30%")
        expect(page.locator(".hint title")).to_contain_text(f"{WINNER}: 75%")
