"""The planner page and /docs, in Chromium."""

import json
import re
import shlex
from itertools import count

import pytest
from playwright.sync_api import expect

from tests.server.town import RUSH, places

START, END = (0, 30), (0, 570)
ROUTES = re.compile("/route/v1/")


def open_trip(page, server, *points, **more):
    stops = [f"stop={lon},{lat}" for lon, lat in places(*(points or (START, END)))]
    options = [f"{name}={value}" for name, value in ({"depart": RUSH} | more).items()]
    page.goto(f"{server.address}/#{'&'.join(stops + options)}")


def pixel(page, point):
    ((lon, lat),) = places(point)
    at = page.evaluate("place => planner.views[2].map.latLngToContainerPoint(place)", [lat, lon])
    return at["x"], at["y"]


def shows(page, server, *points, **query):
    """Wait until the page shows, as current, the time that the server gives."""
    route = server.ask("route", *(points or (START, END)), **query)["routes"][0]
    figure = page.locator(".ge-head:not(.ge-stale) .ge-figures b").first
    expect(figure).to_have_text(f"{route['eta']['p50_s'] / 60:.1f} min", timeout=60_000)
    return route


def test_two_clicks_plan_a_trip_that_reload_and_back_keep(page, server):
    page.goto(server.address)
    page.get_by_label("When").select_option("depart")
    page.get_by_label("Local date and time").fill(RUSH)
    for pins, point in enumerate((START, END), 1):
        page.mouse.click(*pixel(page, point))
        expect(page.locator(".leaflet-marker-icon")).to_have_count(pins)
    expect(page.locator("path.ge-route")).to_have_count(1)
    expect(page.locator(".ge-chart path[fill=none]")).to_be_visible()
    dry = page.locator(".ge-figures").inner_text()
    page.get_by_label("Rain").select_option("50")
    page.get_by_text(re.compile("50 mm/h of rain.* slower than on a usual dry day")).wait_for()
    wet = page.locator(".ge-figures").inner_text()
    assert wet != dry

    page.reload()
    expect(page.locator(".ge-figures")).to_have_text(wet, use_inner_text=True)
    page.go_back()
    expect(page.locator(".ge-figures")).to_have_text(dry, use_inner_text=True)
    expect(page.get_by_label("Rain")).to_have_value("0")


def test_further_clicks_leave_the_trip_alone(page, server):
    open_trip(page, server)
    shows(page, server, depart=RUSH)
    address = page.url
    page.locator(".leaflet-marker-icon").first.click()
    page.mouse.click(*pixel(page, (200, 300)))
    page.get_by_role("button", name="Stop here on the way").wait_for()
    page.mouse.dblclick(*pixel(page, (100, 100)))
    page.wait_for_timeout(500)
    assert page.url == address

    page.mouse.click(700, 300)
    page.get_by_role("button", name="Stop here on the way").click()
    expect(page.locator(".leaflet-marker-icon")).to_have_text(["A", "B", "C"])


def test_the_keyboard_alone_plans_a_trip_on_a_phone(page, server):
    page.set_viewport_size({"width": 390, "height": 700})
    page.goto(server.address)
    page.get_by_label("From").focus()
    page.keyboard.type("street")
    page.keyboard.press("Enter")
    page.get_by_text("Which one do you mean?").wait_for()
    page.keyboard.press("Enter")
    page.get_by_label("To", exact=True).focus()
    page.keyboard.type("Prak Road\n")
    expect(page.get_by_label("To", exact=True)).to_have_value("Park Road")
    expect(page.locator(".ge-figures")).to_be_in_viewport(ratio=1)
    page.wait_for_function("""() => {
        const [line, panel] = [".ge-route", ".ge-panel"].map(
            (each) => document.querySelector(each).getBoundingClientRect());
        return line.top > 0 && line.bottom < panel.top && line.left > 0 && line.right < 390;
    }""")
    page.get_by_text("Directions").press("Enter")
    expect(page.locator(".ge-steps li").first).to_contain_text("Head")
    expect(page.locator(".ge-steps li").last).to_have_text("Arrive at B")


def test_figures_are_marked_while_the_server_is_slow_and_a_late_reply_is_dropped(page, server):
    open_trip(page, server)
    shows(page, server, depart=RUSH)
    held = []
    page.route(ROUTES, lambda request: held.append(request), times=1)
    page.get_by_label("Local date and time").fill("2024-09-02T12:00")
    expect(page.locator(".ge-head.ge-stale")).to_contain_text("Updating")
    page.get_by_label("Local date and time").fill("2024-09-02T08:20")
    shows(page, server, depart="2024-09-02T08:20")
    held.pop().continue_()
    shows(page, server, depart="2024-09-02T08:20")


@pytest.mark.parametrize("failure", [{"status": 502, "body": "<h1>Bad Gateway</h1>"}, None])
def test_a_failing_server_is_told_in_plain_words_with_a_way_on(page, server, failure):
    page.route(ROUTES, lambda request: request.fulfill(**failure) if failure else request.abort())
    open_trip(page, server)
    expect(page.get_by_role("alert")).to_have_text(
        "The server is not answering. Your trip is kept."
    )
    page.get_by_role("button", name="Try again").wait_for()
    page.unroute(ROUTES)
    shows(page, server, depart=RUSH)  # by itself, once the server is heard again


def test_a_pin_far_from_a_road_is_told_and_one_at_sea_can_be_undone(page, server):
    open_trip(page, server, (-300, 30), END)
    expect(page.locator(".ge-warning").first).to_contain_text("A is 300 m from")
    assert page.locator("path.ge-gap").count() == 1
    page.get_by_label("To", exact=True).fill("24.9, 60.1")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("no usable road near B")
    page.get_by_role("button", name="Undo").click()
    shows(page, server, (-300, 30), END, depart=RUSH)


def test_hours_that_the_clocks_repeat_or_skip_have_a_way_on(page, server):
    open_trip(page, server, depart="2024-10-27T03:30")
    shows(page, server, depart="2024-10-27T03:30+03:00")
    with page.expect_request(re.compile("route.*depart=2024-10-27T01%3A30")):
        page.get_by_label("Which of the two").select_option("true")
    page.get_by_label("Local date and time").fill("2024-03-31T03:30")
    expect(page.get_by_role("status")).to_contain_text("The clocks skip 03:30")


def test_arriving_by_a_time_says_when_to_leave_and_a_better_time_can_be_taken(page, server):
    open_trip(page, server)
    page.get_by_label("When").select_option("arrive")
    shows(page, server, arrive=RUSH)
    expect(page.locator(".ge-figures")).to_contain_text("leave")
    page.get_by_role("button", name=re.compile("Best within two hours")).click()
    expect(page.get_by_label("When")).to_have_value("depart")
    assert page.get_by_label("Local date and time").input_value() < "2024-09-02T08:00"


def test_a_live_post_refreshes_the_answer_and_is_named(page, server):
    live = {"version": 0}

    def with_live(request):
        request.fulfill(json=request.fetch().json() | {"live": live})

    page.route(re.compile("/health|/route/v1/"), with_live)
    open_trip(page, server)
    shows(page, server, depart=RUSH)
    assert not re.search("(?i)live|reported", page.locator(".ge-panel").inner_text())
    live |= {"version": 1, "fixes": {"vehicles": 12, "age_s": 180, "weight": 0.4}}
    page.get_by_text(
        "Live traffic from 12 vehicles, last heard 3 min ago, counts for 40%"
    ).wait_for()
    page.unroute_all(behavior="ignoreErrors")


def test_a_busy_feed_does_not_starve_a_slow_reply(page, server):
    versions, held = count(), []
    health = server.get("/health")
    page.route(
        re.compile("/health"),
        lambda asked: asked.fulfill(json=health | {"live": {"version": next(versions)}}),
    )
    page.route(ROUTES, lambda request: held.append(request))
    with page.expect_request(ROUTES):
        open_trip(page, server)
    for _ in range(3):
        page.evaluate("planner.poll()")
    assert (next(versions) > 2, len(held)) == (True, 1)
    page.unroute_all(behavior="ignoreErrors")


def test_a_name_in_the_address_stays_text(page, server):
    name = "<img src=x onerror=alert(1)>"
    page.goto(f"{server.address}/#stop=24.94,60.17,{name}&stop=nonsense&rain=x&depart=<b>")
    expect(page.get_by_label("From")).to_have_value(name)
    assert page.locator(".ge-panel img").count() == 0


def test_the_requests_that_the_api_page_shows_work(page, server):
    page.goto(f"{server.address}/docs")
    text = page.inner_text("body")
    assert all(each in text for each in ("semicolons", "Bearer $GEOENGINE_TOKEN", "NoSegment"))
    commands = [
        shlex.split(each) for each in page.locator("pre").all_inner_texts() if "/v1/" in each
    ]
    assert {len(words) for words in commands} == {2, 4}
    for _, address, *body in commands:
        path = address.removeprefix(server.address)
        reply = server.post(path, json.loads(body[1])) if body else server.get(path)
        assert reply["code"] == "Ok" or path.startswith("/match"), path
