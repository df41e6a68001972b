"""The console's main flows, in Chromium."""

import re
import subprocess
import sys

import mail
import pytest
from axe_playwright_python.sync_playwright import Axe
from harness import HOST, MAILFILTER, ROOT, Client, until
from playwright.sync_api import expect, sync_playwright
from programs import program
from web import ANN, BOB, Company

expect.set_options(timeout=30_000)


@pytest.fixture
def browse():
    """Opens a link and signs in. Afterwards, no page may have broken the content policy."""
    path, complaints = program("chromium"), []
    offline = f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {HOST}"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=[offline])

        def open_link(link, **options):
            site = link.partition("/sign-in")[0]
            page = browser.new_context(base_url=site, **options).new_page()
            page.on("console", lambda x: "Security Policy" in x.text and complaints.append(x.text))
            page.on("request", lambda x: x.url.startswith(site) or complaints.append(x.url))
            page.on("pageerror", complaints.append)
            page.on("dialog", lambda dialog: dialog.accept())
            page.goto(link)
            press(page, "Sign in")
            return page

        yield open_link
        browser.close()
    assert not complaints


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name).first.click()


def follow(page, name):
    with page.expect_navigation():
        page.get_by_role("link", name=re.compile(f"^{name}")).first.click()


def says(page, text):
    expect(page.locator("main")).to_contain_text(text)


def test_a_user_goes_from_the_digest_to_their_mail_without_scripts(any_site, upstream, browse):
    company = Company(any_site)
    company.receive("spam", ANN, BOB, subject="Your order")
    company.receive("ham", ANN, subject="Boring news", author="news@shop.example")
    subprocess.run([*MAILFILTER, "--config", any_site.config, "digest"], check=True)
    link = re.search(r"http://\S+", upstream.messages[1].decode())[0]
    page = browse(link, java_script_enabled=False)
    follow(page, "Your order")
    press(page, "Release")
    says(page, "Nothing is held for you")
    assert upstream.deliveries[-1].rcpts == [f"RCPT TO:<{ANN}>".encode()]
    follow(page, "Recent")
    follow(page, "Boring news")
    press(page, "This is spam")
    press(page, "Block sender")
    follow(page, "Senders")
    says(page, "junked")
    says(page, "blocked")
    press(page, "Remove news@shop.example")
    assert [x["list"] for x in any_site.json("senders", "--user", ANN)] == ["rescued"]
    total = any_site.json("stats")[0]["total"]
    assert (total["missed"], total["rescued"]) == (1, 1)


def test_the_administrator_explains_teaches_undoes_and_releases(any_site, upstream, browse):
    company = Company(any_site, block_senders=["pest.example"])
    for number in range(3):
        company.receive("spam", ANN, subject=f"Offer {number}")
    company.receive("ham", BOB, subject="Minutes", author="jo@pest.example")
    before, page = any_site.scores(), browse(company.link())
    follow(page, "Mail")
    page.get_by_label("Subject").fill("minutes")
    press(page, "Search")
    follow(page, "Minutes")
    says(page, "Its sender is on a block list.")
    assert page.locator(".text mark.ham").count() > page.locator(".text mark.spam").count()
    press(page, "This is spam")
    assert any_site.scores() != before

    follow(page, "Lessons")
    follow(page, "Find suspect lessons")
    says(page, "Minutes")
    page.goto("/lessons?source=web")
    follow(page, "Undo this source")
    says(page, "would forget 1 spam")
    assert any_site.scores() != before
    press(page, "Forget it")
    assert any_site.scores() == before

    follow(page, "Thresholds")
    page.get_by_label("Hold above").fill("off")
    press(page, "Try")
    says(page, "3 messages would be treated otherwise")
    follow(page, "Held")
    page.get_by_label("Select Offer 0").check()
    press(page, "Delete")
    page.get_by_label("All", exact=True).check()
    press(page, "Release")
    says(page, "2 messages released.")
    assert len(upstream.deliveries) == 2 and not company.held()


def test_review_by_keyboard_and_the_box(site, browse):
    company = Company(site)
    for _ in range(3):
        company.receive("ham", ANN)
    page = browse(company.link())
    page.goto("/review")
    for key, answered in zip("hsun", (1, 2, 1, 1), strict=True):
        with page.expect_navigation():
            page.keyboard.press(key)
        says(page, f"You have answered {answered}.")
    assert site.lessons() == {"ham": 41, "spam": 40}

    page.goto("/check")
    page.get_by_label("Paste a message").fill(mail.text("ham", 77))
    press(page, "Check")
    says(page, "would be delivered")
    dropped = page.evaluate_handle(
        "text => { const x = new DataTransfer(); x.items.add(new File([text], 'a.eml')); return x }",
        mail.message("spam", 77).decode(),
    )
    page.dispatch_event("textarea", "drop", {"dataTransfer": dropped})
    says(page, "would be held")


def test_markup_in_mail_stays_text(site, browse):
    company, markup = Company(site), f"<img src=http://{HOST}:9/x><script>a()</script>"
    body = f"{mail.text('spam', 1, own=60)} {markup}"
    held = company.receive(
        "spam", ANN, subject=markup, author=f'"{markup}" <a@b.example>', body=body
    )
    page = browse(company.link())
    for path in ("/held", "/messages", f"/messages/{held}", "/review"):
        assert "default-src 'none'" in page.goto(path).headers["content-security-policy"]
        says(page, markup)
        assert not page.locator("main :is(img, script)").count()


def test_every_page_of_the_scratch_site_passes_axe_and_fits_a_phone(browse):
    command = [sys.executable, ROOT / "examples/console.py"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as scratch:
        try:
            lines = [scratch.stdout.readline() for _ in range(4)]
            admin, ann, _ = (line.split()[1] for line in lines[:3])
            client = Client(int(lines[3].rpartition(":")[2]))
            assert client.send(mail.message("ham", 1), to=[ANN]).startswith("250")
            check_pages(browse(ann), "/held", "/messages", "/senders", "/review")
            page = browse(admin)
            until(lambda: page.goto("/") and "being checked" not in page.content())
            paths = (
                "/ /messages /review /lessons /lessons/undo?source=import /senders /check /activity"
            )
            check_pages(page, "/held", *paths.split(), "/thresholds?tag_above=0.6", admin)
        finally:
            scratch.terminate()


def check_pages(page, *paths):
    page.goto(paths[0])
    for path in (*paths, page.locator(".what a").first.get_attribute("href")):
        page.goto(path)
        for width, scheme in ((1200, "light"), (360, "dark")):
            page.set_viewport_size({"width": width, "height": 800})
            page.emulate_media(color_scheme=scheme)
            result = Axe().run(page)
            assert not result.violations_count, (path, result.generate_report())
            assert page.evaluate("document.documentElement.scrollWidth") <= width, path
