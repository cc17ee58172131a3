"""GPS positions, authors and the like stay out of datasets, and the pixels stay as they were."""

import io
import json

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

import shardline
from released import as_released
from support import cli, cli_json, encode, files_of, picture, write
from trainer import describe, mark_finished

SECRET = b"51N-0W-Jane"
FLAGS = ("--split=train=1", "--shards=2")


def segment(marker, body):
    return bytes([0xFF, marker]) + (len(body) + 2).to_bytes(2, "big") + body


def tagged(jpeg):
    """With the secret in every place where cameras and editors put such things."""
    exif = Image.Exif()
    exif[0x013B] = SECRET.decode()
    thumbnail = encode(picture(9, (8, 8)), comment=SECRET)
    header = [
        (0xE0, b"JFXX\0\x10" + thumbnail),
        (0xE1, exif.tobytes() + thumbnail),
        (0xE1, b"http://ns.adobe.com/xap/1.0/\0" + SECRET),
        (0xE2, b"ICC_PROFILE\0\1\1" + SECRET),
        (0xED, b"Photoshop 3.0\0" + SECRET),
        (0xEE, SECRET * 2),
        *((marker, SECRET) for marker in (*range(0xE3, 0xED), 0xEF, 0xFE)),
    ]
    first = 4 + jpeg[5]
    kind, fixed = jpeg[3], jpeg[6:first]  # JFIF's or Adobe's, which may both run on.
    longer = fixed[:-2] + b"\x0b\1" + SECRET * 3 if kind == 0xE0 else fixed + SECRET
    scans = jpeg[first:-2].replace(b"\xff\xda", segment(0xFE, SECRET) + b"\xff\xda")
    late = segment(0xE1, SECRET) if b"\xff\xc2" in jpeg else b""
    start = b"".join(segment(*each) for each in [(kind, longer), *header])
    return b"\xff\xd8" + start + scans + late + b"\xff\xd9" + thumbnail


CLEAN = {
    "baseline": encode(picture(0, (200, 150))),
    "progressive": encode(picture(1), progressive=True),
    "grey": encode(picture(2).convert("L")),
    "rgb": encode(picture(3), keep_rgb=True),
    "restarts": encode(picture(4), restart_marker_blocks=2),
}


@pytest.fixture
def source(tmp_path):
    for name, jpeg in CLEAN.items():
        write(tmp_path / f"in/a/{name}.jpg", tagged(jpeg))
    return tmp_path / "in"


def stored(dataset):
    opened = shardline.open(dataset)
    records = opened.records("train", range(opened.splits["train"].records))
    return {record.filename[2:].partition(".")[0]: record.encoded for record in records}


def leaks(folder):
    return [p.name for p in folder.rglob("*") if p.is_file() and SECRET in p.read_bytes()]


def test_only_what_decoding_needs_is_stored(source, tmp_path):
    cli("pack", source, tmp_path / "ds", *FLAGS)
    assert stored(tmp_path / "ds") == CLEAN
    for name, jpeg in CLEAN.items():
        write(tmp_path / f"clean/a/{name}.jpg", jpeg)
        original = Image.open(source / f"a/{name}.jpg")
        np.testing.assert_array_equal(Image.open(io.BytesIO(jpeg)), original)
    cli("pack", tmp_path / "clean", tmp_path / "same", *FLAGS)
    assert files_of(tmp_path / "ds") == files_of(tmp_path / "same")  # The JPEG index too.


@pytest.mark.parametrize("flag", ["--format=png", "--resize=20", "--progressive=baseline"])
def test_nothing_comes_through_a_conversion(source, tmp_path, flag):
    text = PngImagePlugin.PngInfo()
    text.add_text("Author", SECRET.decode())
    write(source / "a/text.png", encode(picture(0), "PNG", pnginfo=text) + SECRET)
    second = encode(picture(1), "MPO", save_all=True, append_images=[picture(2)], comment=SECRET)
    write(source / "a/pair.jpg", second)
    assert cli_json("pack", source, tmp_path / "ds", *FLAGS, flag)["packed"] == 7
    assert leaks(tmp_path / "ds") == []
    assert b"MPF\0" not in stored(tmp_path / "ds")["pair"]


def test_it_is_kept_on_request(source, tmp_path):
    cli("pack", source, tmp_path / "ds", *FLAGS, "--keep-metadata")
    assert stored(tmp_path / "ds") == {name: tagged(jpeg) for name, jpeg in CLEAN.items()}
    cli("inspect", tmp_path / "ds", "--extract", tmp_path / "out")
    assert len(leaks(tmp_path / "out")) == len(CLEAN)


@pytest.mark.parametrize(("before", "now"), [(True, False), (False, True), (True, True)])
def test_reuse_gives_what_packing_afresh_would(source, tmp_path, before, now):
    cli("pack", source, tmp_path / "old", *FLAGS, f"--keep-metadata={before}")
    flags = (*FLAGS, f"--keep-metadata={now}")
    report = cli_json("pack", source, tmp_path / "new", *flags, "--reuse", tmp_path / "old")
    assert report["reused"] == (len(CLEAN) if before else 0)
    cli("pack", source, tmp_path / "fresh", *flags)
    assert files_of(tmp_path / "new") == files_of(tmp_path / "fresh")


def test_an_earlier_releases_output_is_done_and_passes_nothing_on(source, tmp_path):
    out = tmp_path / "out"
    as_released(source, out / "dataset", FLAGS, keep_metadata="true")
    mark_finished(out)
    job = describe("run", source, out, *FLAGS)
    assert (job["request"]["output"], job["pack"]["up_to_date"]) == (str(out), True)
    assert leaks(out)

    cli("inspect", out / "dataset", "--extract", tmp_path / "extracted")
    assert {p.stem: p.read_bytes() for p in tmp_path.glob("extracted/*/*/*")} == CLEAN

    write(source / "a/new.jpg", tagged(encode(picture(5))))
    job = describe("run", source, out, *FLAGS, "--progressive=keep")
    assert job["pack"]["reused"] == len(CLEAN)
    assert leaks(out / "run-0002") == []


def test_resuming_an_earlier_release_writes_again_only_the_shards_with_metadata(tmp_path):
    for i in range(12):
        jpeg = encode(picture(i))
        write(tmp_path / f"in/a/{i}.jpg", jpeg if i else tagged(jpeg))
    dataset = as_released(tmp_path / "in", tmp_path / "ds", FLAGS, keep_metadata="true")
    (dataset / "manifest.json").unlink()
    cli("pack", tmp_path / "in", dataset, *FLAGS)
    receipts = [json.loads(path.read_text()) for path in dataset.glob("sources/*.receipt.json")]
    assert sorted("screened" in receipt for receipt in receipts) == [False, True]
    cli("pack", tmp_path / "in", tmp_path / "fresh", *FLAGS)
    assert files_of(dataset) == files_of(tmp_path / "fresh")
