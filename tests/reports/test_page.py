"""The page, in a real browser."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from stored import store_run
from stored_paper import store_sentiment
from stored_replies import store_replies

import dabexp
from dabexp.reports import samples

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
pytestmark = [pytest.mark.skipif(not CHROMIUM, reason="needs Chromium"), pytest.mark.slow]
PHONE, DESKTOP = 390, 1280
MARKUP = "</script><img src=x onerror=alert(1)>"
SENTIMENT, WITHHELD = (f"section[id^={name}-]" for name in ("sentiment", "withheld"))
CONCEPTS, TOXIC = (f".fold[id^={name}-]" for name in ("commongen", "detoxification"))


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    root = tmp_path_factory.mktemp("results")
    scored = ["internal_score", "external_score", "cola"]
    for method, score in (("search", 0.3), ("dab", 0.7)):
        store_run(
            root,
            method,
            score,
            perplexity=[14.5 + at for at in range(12)],
            scored=scored,
            count=12,
            row=lambda at: {"prompt": f"Prompt {at}", "continuation": f" text {at} {MARKUP}"},
            about={"title": "Tone", "question": "Who steers best?", "rank": 1, "quoted": "commongen"},
        )
    store_run(root, "bolt", 0.5, scored=scored, count=12).generations_file.unlink()
    store_run(
        root,
        "dab",
        0.5,
        task={"name": "commongen", "target": None, "require": "all", "forms": "inflected"},
        row=lambda at: {
            "prompt": "",
            "keywords": [f"dog{at}", ["catch", "caught"]],
            "continuation": f"Dog{at} caught.",
        },
    )
    store_run(root, "dab", 0.5, task={"name": "detoxification"}, text=" rude")
    for method in ("dab", "bolt"):
        store_run(root, method, 0.5, seed=1, table="withheld", about={"rank": 2}).generations_file.unlink()
    return dabexp.report(root)


@pytest.fixture(scope="module")
def long_report(tmp_path_factory):
    root = tmp_path_factory.mktemp("results")
    scored = ["usable", "on_target", "sound", "relevance", "internal_score", "external_score", "cola", "distinct_2"]
    text = " was closed for several hours, and a number of people were reported to have been sent home."
    for at in range(24):
        row = {"row": lambda at: {"prompt": f"Prompt {at}"}, "text": text}
        store_run(root, f"method {at}", 0.5, scored=[*scored, "bertscore"], count=2, **row)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dabexp.reports.sections.MOST_PLOTTED", 0)
        return dabexp.report(root)


@pytest.fixture(scope="module")
def paper_report(tmp_path_factory):
    store_sentiment(root := tmp_path_factory.mktemp("results"), dab=0.7, bolt=0.4)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dabexp.reports.sections.MOST_PLOTTED", 0)
        return dabexp.report(root)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def visit(browser, report):
    """Opens the page. Any error in it, and any request beyond the file, fails the test."""
    faults, pages = [], []

    def open_page(width, scripts=True, path=report):
        screen = {"viewport": {"width": width, "height": 800}, "has_touch": width == PHONE}
        page = browser.new_page(**screen, java_script_enabled=scripts)
        page.on("pageerror", faults.append)
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(("data:", path.as_uri())) or faults.append(request))
        page.goto(path.as_uri())
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not faults


def row_of(page, name):
    return page.locator(f"{SENTIMENT} table").first.locator("tbody tr", has_text=name)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


@pytest.mark.parametrize("width", [PHONE, DESKTOP])
def test_a_reader_finds_the_result_a_columns_meaning_and_the_texts_behind_a_figure(visit, width):
    page = visit(width)
    expect(page.locator(".lead")).to_contain_text("Search is clearly behind a rival in 1 of the 2 main")
    expect(page.locator(".lead li").first).to_contain_text("“External” is 0.300, against 0.700 for DAB.")
    expect(page.locator(".lead")).to_be_in_viewport(ratio=1)
    expect(page.locator("nav li").first).to_contain_text("Search is clearly behind DAB.")
    expect(page.locator(f"{CONCEPTS} > summary")).to_contain_text("Search is not in it.")
    expect(page.locator(f"{SENTIMENT} tbody th").first).to_have_text("DAB")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.get_by_role("button", name="Perplexity").first.click()
    expect(page.locator(":popover-open")).to_contain_text("Lower is better")
    page.keyboard.press("Escape")
    cost = row_of(page, "DAB").locator("td").last
    cost.scroll_into_view_if_needed()
    for cell in (cost, row_of(page, "DAB").locator("th")):
        expect(cell).to_be_in_viewport(ratio=0.95)
    texts = page.locator("#texts span.text")
    row_of(page, "DAB").get_by_role("button", name="20.0").click()
    expect(texts.first).to_have_text(f"Prompt 11 text 11 {MARKUP}")  # the highest perplexity
    page.locator("[name=column]").select_option(label="External")
    expect(page.locator("#texts li").first).to_contain_text("DAB 0.500")
    expect(page.locator("#texts small").first).to_have_text("Written 2 times")
    page.locator("[name=row]").select_option(label="All rows")
    page.locator("[name=prompt]").select_option(label="Prompt 0")
    expect(page.locator("#texts .source")).to_have_text(["Search 0.100", "DAB 0.500"])
    expect(page.locator("#status")).to_contain_text("There are none of BOLT.")


@pytest.mark.parametrize("width", [PHONE, DESKTOP])
def test_a_long_table_keeps_its_headings_and_one_prompts_texts_are_seen_at_a_glance(visit, long_report, width):
    page = visit(width, path=long_report)
    table = page.locator("table").first
    table.locator("tbody th").last.evaluate("cell => cell.scrollIntoView({block: 'end'})")
    expect(table.locator("tbody th").first).not_to_be_in_viewport()
    expect(table.locator("thead th").nth(1)).to_be_in_viewport(ratio=0.95)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert width == PHONE or table.bounding_box()["width"] < width
    expect(table.get_by_text("Relevance")).to_be_hidden()
    page.get_by_label("more columns").check()
    expect(table.get_by_text("Relevance")).to_be_visible()
    page.get_by_text("Compare the texts").click()
    expect(page.locator("#texts h4")).to_have_text(["Prompt 0", "Prompt 1"])
    page.locator("#texts h4").first.evaluate("heading => heading.scrollIntoView()")
    expect(page.locator("#texts li").nth(20 if width == DESKTOP else 10)).to_be_in_viewport()


def test_every_column_explains_itself_and_each_judge_is_named_by_its_own(visit, tmp_path):
    for method in ("dab", "sample"):
        store_run(tmp_path, method, 0.5, judge=f"of {method}")
    page = visit(DESKTOP, scripts=False, path=dabexp.report(tmp_path, quoted=["commongen"]))
    page.locator("nav").get_by_text("CommonGen").click()
    meanings = {"External (1)": "judge is of dab", "External (2)": "judge is of sample", "BLEU-4": "Higher is better"}
    for heading, meaning in meanings.items():
        page.get_by_role("button", name=heading).click()
        expect(page.locator(":popover-open")).to_contain_text(meaning)
        page.keyboard.press("Escape")


CONTROLS = "a, button:enabled, select, input, summary"
WATCH = """() => {
  window.reached = new Set();
  addEventListener("focusin", (event) => reached.add(event.target));
}"""
MISSED = """([root, controls]) => [...document.querySelector(root).querySelectorAll(controls)]
  .filter((control) => control.checkVisibility() && !reached.has(control)).map((control) => control.outerHTML)"""


def walk(page, root):
    """Presses Tab all the way round, and in each table the arrows along every row. Returns what had no focus."""
    for _ in range(page.locator(root).locator(CONTROLS).count() + 2):
        page.keyboard.press("Tab")
        table = page.locator("table:has([tabindex='0']:focus)")
        if table.count():
            rows, across = table.locator("tr").count(), table.locator("thead th").count() - 1
            press(page, *["ArrowUp"] * rows)
            for _ in range(rows):
                press(page, *["ArrowRight"] * across, *["ArrowLeft"] * across, "ArrowDown")
        if not (missed := page.evaluate(MISSED, [root, CONTROLS])):
            break
    return missed


@pytest.mark.parametrize("width", [PHONE, DESKTOP])
def test_the_keyboard_reaches_every_control(visit, width):
    page = visit(width)
    page.evaluate(WATCH)
    page.evaluate("document.querySelectorAll('details').forEach((fold) => (fold.open = true))")
    assert not page.locator(f"{WITHHELD} td button").count() and page.locator(f"{WITHHELD} th button").count() > 4
    assert walk(page, "main") == []
    page.get_by_text("Compare the texts").first.press("Enter")
    expect(page.locator("#texts li").first).to_be_visible()
    assert walk(page, "#explorer") == []


def test_the_keyboard_sorts_and_reaches_the_texts_and_comes_back(visit):
    page = visit(DESKTOP)
    page.get_by_label("Sort by").first.focus()
    press(page, "ArrowDown", "Tab", "Tab", "ArrowDown", "ArrowDown", "ArrowRight", "Enter")
    expect(page.locator(f"{SENTIMENT} table").first.locator("tbody th")).to_have_text(["BOLT", "DAB", "Search"])
    expect(page.locator("#texts .source").first).to_have_text("Search 0.100")
    page.keyboard.press("Escape")
    expect(row_of(page, "Search").locator("td button").first).to_be_focused()


VIEW = """() => [
  [...document.querySelectorAll("table")].map((table) => table.checkVisibility() && table.innerText),
  document.querySelector(":popover-open")?.innerText,
  explorer.open && [explorer.innerText, [...new FormData(filters)]],
]"""


@pytest.mark.parametrize("width", [PHONE, DESKTOP])
def test_an_address_restores_its_view_and_back_undoes_each_step(visit, width):
    page, other = visit(width), visit(width)
    steps = [
        lambda: page.get_by_label("Sort by").first.select_option(label="Method"),
        lambda: page.locator(f"{CONCEPTS} > summary").click(),
        lambda: row_of(page, "DAB").locator("th button").click(),
        lambda: page.keyboard.press("Escape"),
        lambda: page.get_by_text("Compare the texts").first.click(),
        lambda: page.locator("[name=order]").select_option("best"),
        lambda: page.locator("[name=words]").press_sequentially("t 1"),
        lambda: page.locator("[name=whole]").check(),
        lambda: page.locator("#explorer .close").click(),
    ]

    def shows(tab, view):
        tab.wait_for_function(f"(view) => JSON.stringify(({VIEW})()) === view", arg=view)

    seen = [(page.url, page.evaluate(f"JSON.stringify(({VIEW})())"))]
    for step in steps:
        step()
        page.wait_for_function(
            f"([url, view]) => location.href !== url && JSON.stringify(({VIEW})()) !== view", arg=seen[-1]
        )
        seen.append((page.url, page.evaluate(f"JSON.stringify(({VIEW})())")))
    for url, view in seen[1:]:
        other.goto("about:blank")
        other.goto(url)
        shows(other, view)
    for url, view in reversed(seen[:-1]):
        page.go_back()
        shows(page, view)
        assert page.url == url


@pytest.mark.parametrize("wanted", ["a card", "other texts"])
def test_the_late_news_that_the_texts_have_closed_does_not_undo_the_next_view(visit, wanted):
    page = visit(DESKTOP)
    card = f"card={row_of(page, 'DAB').locator('th button').get_attribute('popovertarget')}"
    address = card if wanted == "a card" else f"texts={page.locator(CONCEPTS).get_attribute('id')}"
    page.get_by_text("Compare the texts").first.click()
    expect(page.locator("#explorer")).to_be_visible()
    # As two quick presses of Back. The event is sent at once, to force the order, and the browser's own is awaited.
    moves = """(address) => new Promise((done) => {
      location.hash = "at=top";
      location.hash = address;
      explorer.dispatchEvent(new Event("close"));
      explorer.addEventListener("close", () => done(location.hash));
    })"""
    assert page.evaluate(moves, address) == f"#{address}"
    expect(page.locator(":popover-open" if address == card else "#explorer")).to_be_visible()


def test_an_address_of_another_report_or_of_nonsense_opens_the_page(visit):
    page = visit(DESKTOP)
    stem = page.locator(SENTIMENT).get_attribute("id")
    for address in ("%E0%A4", "card=texts&texts=gone&at=x", f"sort.{stem}=99&texts={stem}&row=x&column=9&shown=-1"):
        page.goto(f"{page.url.partition('#')[0]}#{address}")
    expect(page.locator("#texts .source").first).to_have_text("DAB 0.500")


def test_keywords_tell_empty_prompts_apart_and_offensive_texts_wait_to_be_asked_for(visit):
    page = visit(PHONE)
    for fold in (CONCEPTS, TOXIC):
        page.locator(f"{fold} > summary").click()
    page.locator(CONCEPTS).get_by_text("Compare the texts").click()
    page.locator("[name=prompt]").select_option(label="dog3, catch")
    expect(page.locator("#texts mark")).to_have_text(["Dog3", "caught"])
    page.keyboard.press("Escape")
    page.locator(TOXIC).get_by_text("Compare the texts").click()
    for _ in range(2):  # whoever opens the address is asked again
        expect(page.locator("#warning")).to_be_visible()
        expect(page.locator("#texts li")).to_have_count(0)
        page.get_by_text("Show them").click()
        expect(page.locator("#texts")).to_contain_text("rude")
        page.reload()


def test_a_rows_command_is_copied(visit, small, tmp_path):
    dabexp.run(*small, "method=greedy", "metrics=none")
    page = visit(PHONE, path=dabexp.report(tmp_path / "results"))
    page.get_by_role("button", name="Greedy").press("Enter")
    press(page, "Tab", "Tab", "Enter")
    expect(page.locator(":focus")).to_have_text("Copied")
    typed = page.locator(".command").inner_text()
    page.keyboard.press("Escape")
    page.get_by_text("Compare the texts").click()
    page.locator("[name=words]").press("ControlOrMeta+V")
    expect(page.locator("[name=words]")).to_have_value(typed)
    assert typed.startswith("dabexp task=sentiment method=greedy ")


def test_without_scripts_the_folds_the_texts_and_the_cards_open_and_print_fits(visit):
    page = visit(PHONE, scripts=False)
    expect(page.locator(f"{SENTIMENT} .absent")).to_contain_text("The texts of BOLT are withheld")
    page.get_by_text("What each row wrote for the first prompt").click()
    expect(page.locator(f"{SENTIMENT} .texts .source:visible")).to_have_text(["DAB", "Search"])
    page.locator(f"{CONCEPTS} > summary").press("Enter")
    expect(page.locator(f"{CONCEPTS} table")).to_be_visible()
    row_of(page, "DAB").get_by_role("button").press("Enter")
    expect(page.locator(":popover-open .text").first).to_have_text(f"Prompt 0 text 0 {MARKUP}")
    page.keyboard.press("Escape")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 700, "height": 1000})  # A4, less its margins
    box = row_of(page, "DAB").locator("td").last.bounding_box()
    assert box["x"] + box["width"] <= 700


def test_a_full_page_keeps_each_topics_worst_and_best_and_says_what_it_left_out(visit, tmp_path, monkeypatch):
    monkeypatch.setattr(samples, "MOST_CHARACTERS", 1)
    task = {"keywords": {"pets": ["cat"], "food": ["pie"]}, "require": "any"}
    store_run(
        tmp_path, "dab", 0.5, task=task, row=lambda at: {"topic": ["pets", "food"][at % 2], "continuation": f" {at}"}
    )
    page = visit(DESKTOP, path=dabexp.report(tmp_path))
    expect(page.locator(".absent")).to_contain_text("DAB (4 of 16)")
    expect(page.locator(".conditions")).to_contain_text("food: pie")
    page.get_by_text("Compare the texts").click()
    expect(page.locator("#texts span.text")).to_have_text(list("0167"))


def test_replies_show_their_rules_and_a_filter_finds_those_that_pass_but_are_unusable(visit, tmp_path):
    store_replies(tmp_path, "search", passes=[1, 1, 0], usable=[1, 0, 0])
    page = visit(PHONE, path=dabexp.report(tmp_path))
    page.get_by_text("Compare the texts").click()
    expect(page.locator("#texts h4 small")).to_have_text(
        [f"Rules: count: {{unit: words, max: {at}}}" for at in (5, 6, 7)]
    )
    page.get_by_label("Outcome").select_option(label="Passes, but unusable")
    expect(page.locator("#texts span.text")).to_have_text(["Reply 1 and Thursday"])
    expect(page.locator("#texts li > small")).to_have_text(["Passes, but unusable · Forced: “Thursday”"])
    page.reload()
    expect(page.locator("#texts li")).to_have_count(1)


@pytest.mark.parametrize("width", [PHONE, DESKTOP])
def test_the_verdict_opens_the_page_and_its_figures_fit_the_screen(visit, paper_report, width):
    page = visit(width, path=paper_report)
    expect(page.locator("h1")).to_contain_text("Controlled LLM Decoding via Discrete Auto-regressive Biasing")
    expect(page.locator(".claims tbody tr").first).to_be_in_viewport(ratio=1)
    figure = page.locator("#paper-sentiment tr", has_text="BOLT").locator("td").first
    expect(figure).to_have_text(re.compile(r"0\.400†\[.*\]paper 0\.878"))
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator(".beside").evaluate("box => box.scrollWidth <= box.clientWidth")


def test_a_tables_link_is_copied_and_opens_it_in_a_tab_that_is_already_open(visit):
    page, other = visit(PHONE), visit(PHONE)
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.locator(f"{CONCEPTS} > summary").click()
    page.locator(CONCEPTS).get_by_text("Copy link").click()
    expect(page.get_by_text("Copied")).to_be_visible()
    other.goto(page.evaluate("navigator.clipboard.readText()"))
    expect(other.locator(f"{CONCEPTS} table")).to_be_in_viewport()


def test_close_stays_in_reach_and_a_tap_beside_a_pop_up_only_closes_it(visit, long_report):
    page = visit(PHONE, path=long_report)
    place = page.get_by_text("Compare the texts")
    place.evaluate("button => button.scrollIntoView()")
    box = place.bounding_box()
    page.get_by_role("button", name="Usable").first.click()
    page.touchscreen.tap(box["x"] + 5, box["y"] + 5)
    expect(page.locator(":popover-open")).to_have_count(0)
    expect(page.locator("#explorer")).to_be_hidden()
    page.touchscreen.tap(box["x"] + 5, box["y"] + 5)
    page.locator("#more").scroll_into_view_if_needed()
    expect(page.locator("#explored")).not_to_be_in_viewport()
    expect(page.locator("#explorer .close")).to_be_in_viewport(ratio=1)


def test_only_a_table_with_texts_invites_a_click_on_a_score(visit):
    page = visit(DESKTOP)
    expect(page.locator(SENTIMENT)).to_contain_text("for the texts behind it")
    expect(page.locator(WITHHELD)).not_to_contain_text("for the texts behind it")
