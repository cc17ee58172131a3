"""No picture is stored or classified black or blank because of its depth, bands or transparency."""

import json
import re

import numpy as np
import pytest
from PIL import Image

from released import as_released
from shardline import _engine
from support import (
    archive,
    attempt,
    cli,
    cli_json,
    encode,
    files_of,
    picture,
    pixels_of,
    rejections,
    tiff,
    write,
)


def grey(seed):
    """From 0 to 1."""
    samples = np.asarray(picture(seed, (40, 30)).convert("L"), float)
    return (samples - samples.min()) / np.ptp(samples)


def png(samples, kind="uint16"):
    return encode(Image.fromarray(samples.astype(kind)), "PNG")


def shape(seed, shade):
    return png(np.dstack([np.full((30, 40), shade), (grey(seed) > 0.5) * 255]), "uint8")


def with_corner(samples, side, value):
    samples[:side, :side] = value
    return samples


def bands(seed, count):
    return np.dstack([grey([seed, band]) for band in range(count)])


RUINED = {
    "8 bits in 16": lambda i: png(grey(i) * 255),
    "12 bits in 16": lambda i: png(grey(i) * 4095),
    "14 bits in 16": lambda i: png(grey(i) * 16383),
    "two levels": lambda i: png((grey(i) > 0.5) * 4095),
    "stuck pixel": lambda i: png(with_corner(grey(i) * 4095, 1, 65535)),
    "thermal": lambda i: png(29000 + grey(i) * 900),
    "signed": lambda i: tiff((grey(i) * 2000 - 1000).astype("int16")),
    "padded scan": lambda i: tiff(with_corner(grey(i) * 2000 - 1000, 9, -32768).astype("int16")),
    "float": lambda i: tiff(with_corner(grey(i), 5, np.nan).astype("float32")),
    "32 bits": lambda i: tiff((grey(i) * 1e5).astype("uint32")),
    "12 bits with alpha": lambda i: tiff(
        np.dstack([grey(i) * 4095, np.full((30, 40), 65535)]).astype("uint16"),
        extrasamples=["unassalpha"],
    ),
    "bands": lambda i: tiff((bands(i, 5) * 255).astype("uint8")),
    "white shapes": lambda i: shape(i, 255),
    "white and black shapes": lambda i: shape(i, i % 2 * 255),
}

SOUND = {
    "night": lambda i: png(grey(i) * 12, "uint8"),
    "black": lambda i: png(grey(i) * 0),
    "plain": lambda i: png(grey(i) * 0 + 1000),
    "widened night": lambda i: png(np.round(grey(i) * 12) * 257),
    "some dim": lambda i: png(grey(i) * (65535 if i % 2 else 9000)),
    "low contrast": lambda i: png(30000 + grey(i) * 9000),
    "black shapes": lambda i: shape(i, 0),
    "all clear": lambda i: png(np.zeros((30, 40, 4)), "uint8"),
    "padding band": lambda i: encode(picture(i).convert("RGBX"), "TIFF"),
}


def photo(seed):
    return png(grey(seed) * 255, "uint8")


@pytest.fixture
def pack(tmp_path):
    """Writes the files, and gives the command that packs them."""

    def command(files, ending="png"):
        for i, file in enumerate(files):
            write(tmp_path / f"in/{'ab'[i % 2]}/{i}.{ending}", file)
        return "pack", tmp_path / "in", tmp_path / "ds", "--split=train=1"

    return command


def least_contrast(dataset):
    return min(np.ptp(pixels) for pixels in pixels_of(dataset).values())


@pytest.mark.parametrize("kind", RUINED)
def test_it_stops_before_writing_with_a_command_that_works(pack, tmp_path, kind):
    answer = attempt(*pack(map(RUINED[kind], range(6))))
    assert "of 6 images would" in answer["error"]
    assert not (tmp_path / "ds").exists()
    report = cli_json(*answer["try"][0])
    assert (report["packed"], report["rejected"]) == (6, 0)
    assert least_contrast(tmp_path / "ds") > 120


@pytest.mark.parametrize("kind", SOUND)
def test_pictures_that_truly_are_dark_or_plain_are_packed(pack, kind):
    assert cli_json(*pack(map(SOUND[kind], range(6))))["packed"] == 6


def test_within_a_given_range_a_dark_picture_is_packed_and_one_outside_it_is_not(pack, tmp_path):
    files = [png(grey(i) * top) for i, top in enumerate([65535, 30, *[4095] * 28])]
    cli(*pack(files), "--range=0,4095")
    assert rejections(tmp_path / "ds") == {"a/0.png": "blank"}


def test_a_few_among_many_are_rejected(pack, tmp_path):
    odd = [RUINED[kind](0) for kind in ("8 bits in 16", "white shapes", "float", "bands")]
    cli(*pack([*odd, *map(photo, range(96))]))
    reasons = {"a/0.png": "blank", "b/1.png": "blank", "a/2.png": "blank", "b/3.png": "extra_bands"}
    assert rejections(tmp_path / "ds") == reasons


def test_no_range_is_offered_that_would_leave_some_black(pack, tmp_path):
    answer = attempt(*pack(png(grey(i) * (255 if i < 4 else 65535)) for i in range(20)))
    (command,) = answer["try"]
    assert cli_json(*command)["rejected_by_reason"] == {"blank": 4}
    assert least_contrast(tmp_path / "ds") > 200


def test_one_bright_stray_does_not_decide_the_range(pack, tmp_path):
    answer = attempt(*pack(png(grey(i) * (4095 if i else 65535)) for i in range(30)))
    cli(*answer["try"][0])
    assert rejections(tmp_path / "ds") == {"a/0.png": "blank"}
    assert least_contrast(tmp_path / "ds") > 200


def test_no_bands_are_offered_that_most_images_lack(pack):
    satellite = tiff((bands(0, 13) * 255).astype("uint8"))
    (command,) = attempt(*pack([satellite] * 2 + [photo(i) for i in range(8)]))["try"]
    assert cli_json(*command)["rejected_by_reason"] == {"extra_bands": 2}


def test_the_range_suits_the_brightest_picture_on_any_number_of_threads(pack):
    command = pack(png(grey(i) * (3000 if i == 77 else 200)) for i in range(150))
    for threads in (1, 4):
        assert attempt(*command, f"--threads={threads}")["try"][0].count("0,3000") == 1


def test_a_range_from_a_sample_leaves_room(pack):
    answer = attempt(*pack([png(grey(0)[:4, :4] * 3000)] * 1100))
    assert "about 1,100 of 1,100" in answer["error"]
    low, high = map(float, answer["suggestions"][0]["options"]["range"].split(","))
    samples = (grey(0)[:4, :4] * 3000).astype(int)
    assert low < samples.min() < samples.max() < high


def test_files_named_as_jpegs_stop_it_too_however_often_it_is_run(pack, tmp_path):
    command = pack(map(RUINED["12 bits in 16"], range(40)), "jpg")
    for _ in range(2):
        answer = attempt(*command)
        assert not (tmp_path / "ds/manifest.json").exists()
    assert cli_json(*answer["try"][0])["packed"] == 40
    assert least_contrast(tmp_path / "ds") > 200


def test_an_archive_on_beam_stops_alike(tmp_path):
    files = {f"{'ab'[i % 2]}/{i}.png": png(grey(i) * (1000 + i)) for i in range(6)}
    archive(tmp_path / "in.tar.gz", files)
    command = ("pack", tmp_path / "in.tar.gz", tmp_path / "ds")
    here, on_beam = attempt(*command), attempt(*command, "--runner=beam")
    assert here["suggestions"][0]["options"] == {"range": "0,1005"}
    assert on_beam["suggestions"][0]["options"] == {"range": "0,1005"}
    assert not (tmp_path / "ds").exists()


def test_an_earlier_releases_black_records_are_neither_reused_nor_resumed(pack, tmp_path):
    _, source, old, flag = pack([RUINED["8 bits in 16"](0), *map(photo, range(29))])
    as_released(source, old, [flag], range="0,65535")
    assert cli_json("pack", source, old, flag)["up_to_date"]
    cli("pack", source, tmp_path / "fresh", flag)
    assert cli_json("pack", source, tmp_path / "new", flag, "--reuse", old)["reused"] == 29
    assert files_of(tmp_path / "new") == files_of(tmp_path / "fresh")
    (old / "manifest.json").unlink()
    cli("pack", source, old, flag)
    assert files_of(old) == files_of(tmp_path / "fresh")


@pytest.mark.parametrize(
    ("file", "cause", "rendering"),
    [
        (RUINED["8 bits in 16"], "blank: .* from 0 to 255", {"range": [0, 255]}),
        (RUINED["float"], "blank: .* --range", {"range": [0, 1]}),
        (RUINED["white shapes"], "blank: .* transparent", {"background": [0, 0, 0]}),
        (RUINED["bands"], "extra_bands: it has 5 bands", {"bands": [2]}),
    ],
)
def test_predict_gets_an_error_unless_the_model_has_what_shows_it(tmp_path, file, cause, rendering):
    native, pixels = _engine.native(), np.zeros((1, 30, 40, 3), np.uint8)
    paths = [str(write(tmp_path / "image", file(0)))]

    def error_under(settings):
        card = {"size": [30, 40], "eval_crop": "full", "rendering": settings}
        decoder = native.BatchDecoder(json.dumps(card), 1)
        return decoder.files(paths, pixels)[0]

    assert re.match(cause, error_under({}))
    assert error_under(rendering) == ""
    assert np.ptp(pixels) > 200
