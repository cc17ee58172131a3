"""`audit --html`, in a real browser."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from support import cli, encode, noise_photo, write

HOSTILE = "<img src=x onerror=\"document.title='run'\"><script>'&amp;{}"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium") or shutil.which("google-chrome"),
            args=["--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server"],
        )


@pytest.fixture
def open_page(browser, tmp_path):
    """Packs and audits a source. The page may load nothing else, and may raise no error."""
    page, faults = browser.new_page(), []
    page.on("pageerror", faults.append)
    page.on("console", faults.append)
    page.on(
        "request", lambda request: request.url[:5] in ("file:", "data:") or faults.append(request)
    )

    def open_(source, *flags):
        cli("pack", source, tmp_path / "ds", *flags)
        cli("audit", tmp_path / "ds", "--html", tmp_path / "audit.html")
        assert (tmp_path / "audit.html").stat().st_size < 10_000_000
        page.goto((tmp_path / "audit.html").as_uri())
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        return page

    yield open_
    assert faults == []


def test_every_section_shows_and_names_stay_text(open_page, tmp_path):
    source = tmp_path / HOSTILE
    for name in (f"train/{HOSTILE}/{HOSTILE}.jpg", "test/plain/copy.jpg"):
        write(source / name, encode(noise_photo(0)))
    for i in range(2):
        write(source / f"train/{HOSTILE}/{i}.jpg", encode(noise_photo(2 + i)))
    write(source / "train/plain/other.png", encode(noise_photo(1), "PNG"))
    write(source / f"train/plain/{HOSTILE} empty.jpg", b"")
    write(source / "train/plain/text.jpg", b"<b>bold</b>")
    page = open_page(source)

    assert page.title() == "Shardline audit"
    assert page.locator("script").count() == 1
    sections = ["Duplicates", "Classes", "Sizes and formats", "Rejections"]
    expect(page.locator("h2")).to_have_text(sections)
    expect(page.locator(".group")).to_contain_text("Leak · Conflict · 2 exact copies")
    expect(page.locator(".group .surplus")).to_contain_text(f"train/{HOSTILE}/{HOSTILE}.jpg")
    left, right = (each.bounding_box() for each in page.locator(".group img").all())
    assert left["y"] == right["y"]
    first, second = page.locator("#classes tbody tr").all()
    expect(first.locator("td")).to_have_text(["0", HOSTILE, "3", "0", ""])
    titles = [image.get_attribute("title") for image in first.locator("img").all()]
    assert f"train/{HOSTILE}/{HOSTILE}.jpg" in titles
    expect(second.locator("img")).to_have_count(2)
    for text in (f"train/plain/{HOSTILE} empty.jpg", "<b>bold</b>", "64 to 127 px"):
        expect(page.locator("body")).to_contain_text(text)


def test_twenty_thousand_classes_with_thousands_of_duplicates(open_page, tmp_path):
    photos = [write(tmp_path / f"{i}.jpg", encode(noise_photo(i, (128, 96)))) for i in range(2000)]
    for i in range(20_000):
        folder = tmp_path / "in" / f"species {i:05} of a genus with a long name"
        folder.mkdir(parents=True)
        (folder / "a.jpg").hardlink_to(photos[i % len(photos)])
    page = open_page(tmp_path / "in", "--as-read")

    expect(page.locator("#shown")).to_have_text("200 of 20,000 shown")
    expect(page.locator("body")).to_contain_text("more, which --json lists")
    page.click("#more")
    expect(page.locator("#shown")).to_have_text("1,200 of 20,000 shown")
    page.fill("#search", "SPECIES 19999")
    expect(page.locator("#classes tbody tr:not([hidden])")).to_contain_text(["species 19999"])
