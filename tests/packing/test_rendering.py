"""Samples that are not 8-bit RGB: what is stored, what is said, and what is served."""

import json

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import shardline
from shardline._model.graph.exif import decode_upright
from shardline._model.graph.rendering import render
from shardline._tf.images import crop_for_evaluation
from support import attempt, cli, cli_json, encode, picture, pixels_of, tiff, write

RAMP = np.tile(np.linspace(0, 1, 40), (24, 1))
RGB = np.asarray(picture(0, (40, 24)))
RGBA = np.dstack([RGB, (RAMP * 255).astype(np.uint8)])
BANDS = np.random.default_rng(0).integers(0, 4000, (24, 40, 13)).astype(np.uint16)


def png(array, **options):
    return encode(Image.fromarray(array), "PNG", **options)


def wide_png(array):
    return tf.io.encode_png(np.atleast_3d(array)).numpy()


@pytest.fixture
def stored(tmp_path):
    def pack(file, *flags):
        write(tmp_path / "in/a/image", file)
        command = ["pack", tmp_path / "in", tmp_path / "ds", "--format=png", "--split=train=1"]
        pack.report = cli_json(*command, "--overwrite", *flags)
        return pixels_of(tmp_path / "ds")["a/image"].astype(int)

    return pack


@pytest.fixture
def refusal(tmp_path):
    def pack(file):
        write(tmp_path / "in/a/image", file)
        return attempt("pack", tmp_path / "in", tmp_path / "ds", "--format=png", "--split=train=1")

    return pack


def scaled(samples, low, high):
    return np.floor(np.clip((samples.astype(float) - low) * 255 / (high - low), 0, 255) + 0.5)


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_pnm(stored, mode):
    image = picture(0).convert(mode)
    assert (stored(encode(image, "PPM")) == np.asarray(image)).all()
    numbers = " ".join(map(str, np.asarray(image).ravel()))
    text = f"P{2 if mode == 'L' else 3}\r\n# by hand\r\n64 48\r\n255\r\n{numbers}\r\n"
    assert (stored(text.encode()) == np.asarray(image)).all()


def test_pnm_has_its_own_highest_value(stored):
    samples = (RAMP * 1000).astype(">u2")
    assert (stored(b"P5 40 24 1000\n" + samples.tobytes()) == scaled(samples, 0, 1000)).all()


@pytest.mark.parametrize("kind", ["int8", "int16"])
def test_signed_samples_keep_their_order(stored, kind):
    low, high = np.iinfo(kind).min, np.iinfo(kind).max
    samples = (low + RAMP * (high - low)).astype(kind)
    assert (stored(tiff(samples)) == scaled(samples, low, high)).all()


@pytest.mark.parametrize(
    ("kind", "encoder"), [("uint16", wide_png), ("uint16", tiff), ("int16", tiff)]
)
def test_a_faint_picture_leads_to_its_range(refusal, tmp_path, kind, encoder):
    low = -1000 if kind == "int16" else 100
    samples = (low + RAMP * 3000).astype(kind)
    answer = refusal(encoder(samples))
    assert f"from {low} to {low + 3000}" in answer["error"]
    assert cli_json(*answer["try"][0])["warnings"] == []
    assert (pixels_of(tmp_path / "ds")["a/image"] == scaled(samples, low, low + 3000)).all()


def test_floats_need_a_range(stored, tmp_path):
    samples = (RAMP * 2 - 0.5).astype("float32")
    assert (stored(tiff(samples), "--range=0,1") == scaled(samples, 0, 1)).all()
    assert (
        "needs --range"
        in attempt("pack", tmp_path / "in", tmp_path / "new", "--split=train=1")["error"]
    )


@pytest.mark.parametrize(
    "options",
    [{}, {"tile": (16, 16)}, {"rowsperstrip": 5, "byteorder": ">"}, {"compression": "zlib"}],
)
@pytest.mark.parametrize("planar", [False, True])
def test_bands_are_chosen(stored, options, planar):
    file = (
        tiff(BANDS.transpose(2, 0, 1), planarconfig="separate", **options)
        if planar
        else tiff(BANDS, **options)
    )
    assert (
        stored(file, "--bands=4,3,13", "--range=0,4000") == scaled(BANDS[..., [3, 2, 12]], 0, 4000)
    ).all()
    assert stored.report["warnings"] == []


def test_lost_bands_are_named(refusal, tmp_path):
    answer = refusal(tiff(BANDS))
    assert "lose bands, of which they have 13" in answer["error"]
    assert {"--bands", "--range"} < set(answer["try"][0])
    assert (
        "band 14"
        in attempt("pack", tmp_path / "in", tmp_path / "other", "--split=train=1", "--bands=14")[
            "error"
        ]
    )


@pytest.mark.parametrize("format", ["PNG", "TIFF", "WEBP"])
def test_a_background_as_pillow_lays_it(stored, format):
    image = Image.fromarray(RGBA)
    expected = Image.alpha_composite(Image.new("RGBA", image.size, "#336699"), image).convert("RGB")
    file = encode(image, format, lossless=True, exact=True)
    assert np.abs(stored(file, "--background=#369") - np.asarray(expected)).max() <= 1


def test_a_picture_that_matches_its_background_leads_to_another(refusal, tmp_path):
    cli(*refusal(png(RGBA | np.uint8([255, 255, 255, 0])))["try"][0])
    assert (pixels_of(tmp_path / "ds")["a/image"] == RGBA[..., 3:]).all()


def test_a_label_map_warns(stored):
    stored(png((RAMP * 3).astype(np.uint8)))
    assert "nearly black" in stored.report["warnings"][0]


def test_a_motion_photos_video_is_left_out(stored, tmp_path):
    still = encode(picture(0), exif=b"Exif\0\0" + encode(picture(1, (8, 8))))
    stored(still + b"\0\0\0\x18ftypmp42" + bytes(50_000))
    assert shardline.open(tmp_path / "ds").records("train", [0])[0].encoded == encode(picture(0))
    assert stored.report["converted_by_reason"] == {"trimmed": 1}


@pytest.mark.parametrize(
    "flag", ["--range=5,1", "--range=1", "--bands=0", "--bands=1,2", "--background=blau"]
)
def test_wrong_values_are_explained(flag):
    assert "expected" in cli("pack", "a", "b", flag, status=2).stderr


def transparent(mode, format="PNG", **options):
    return encode(picture(0).convert(mode), format, **options)


def common_index():
    return int(np.argmax(picture(0).convert("P").histogram()))


def gif_on_a_larger_screen():
    gif = bytearray(transparent("P", "GIF"))
    frame = gif.index(b",\0\0\0\0")
    gif[6:10], gif[frame + 1 : frame + 5] = (200, 0, 150, 0), (5, 0, 10, 0)
    return bytes(gif)


SERVED = {
    "framed gif": gif_on_a_larger_screen,
    "rgba": lambda: png(RGBA),
    "grey alpha": lambda: png(RGBA[..., 2:].copy()),
    "palette": lambda: transparent("P", transparency=bytes(range(200))),
    "small palette": lambda: encode(picture(0).quantize(4), "PNG", transparency=1),
    "grey key": lambda: transparent("L", transparency=120),
    "one bit": lambda: transparent("1"),
    "16 bits": lambda: wide_png(BANDS[..., :3]),
    "16-bit grey": lambda: wide_png(BANDS[..., 0]),
    "16-bit alpha": lambda: wide_png(np.dstack([BANDS[..., :3], (RAMP * 65535).astype("uint16")])),
    "jpeg": lambda: encode(picture(0)),
    "gif": lambda: transparent("P", "GIF"),
    "clear gif": lambda: transparent("P", "GIF", transparency=common_index(), comment=b"x" * 300),
    "bmp": lambda: transparent("RGB", "BMP"),
    "palette bmp": lambda: transparent("P", "BMP"),
    "webp": lambda: encode(Image.fromarray(RGBA), "WEBP", lossless=True),
    "lossy webp": lambda: encode(Image.fromarray(RGBA), "WEBP"),
}


@pytest.mark.parametrize(
    "rendering", [{}, {"range": [100, 3000], "bands": [3, 1, 2], "background": [9, 99, 199]}]
)
@pytest.mark.parametrize("kind", SERVED)
def test_serving_sees_what_was_packed(stored, kind, rendering):
    file = SERVED[kind]()
    flags = [f"--{key}={','.join(map(str, value))}" for key, value in rendering.items()]
    expected = np.atleast_3d(stored(file, *(flags or ["--range=0,65535"])))
    assert np.abs(render(tf.constant(file), rendering).numpy() - expected).max() <= 1


def test_serving_refuses_bands_that_it_cannot_have():
    with pytest.raises(tf.errors.InvalidArgumentError, match="shardline predict"):
        render(tf.constant(png(RGB)), {"bands": [4, 3, 2]})


@pytest.mark.parametrize("format", ["PNG", "WEBP"])
def test_serving_turns_any_format_upright(stored, format):
    exif = Image.Exif()
    exif[0x0112] = 6
    file = tf.constant(encode(Image.fromarray(RGB), format, exif=exif, lossless=True))
    upright = decode_upright(file, (40, 24), lambda _: render(file, {}))
    assert (upright.numpy() == stored(file.numpy())).all()


def test_predict_and_the_export_follow_the_dataset(tmp_path):
    files = [wide_png(np.roll(BANDS[..., :3] // (1 + i % 2), i)) for i in range(8)]
    for i, file in enumerate(files):
        write(tmp_path / f"in/{i % 2}/{i}.png", file)
    flags = {"range": (0, 4000), "bands": (3, 1, 2), "format": "png", "split": "train=1"}
    shardline.pack(tmp_path / "in", tmp_path / "ds", **flags)
    cli("train", tmp_path / "ds", tmp_path / "out", "--model=small", "--size=16", "--epochs=1")
    card = json.loads((tmp_path / "out/model/assets.extra/shardline.json").read_text())
    assert card["rendering"] == {"range": [0, 4000], "bands": [3, 1, 2]}
    model = tf.saved_model.load(str(tmp_path / "out/model"))
    as_packed = crop_for_evaluation(
        tf.constant(pixels_of(tmp_path / "ds")["0/0.png"]), (16, 16), card["eval_crop"]
    )
    expected = model.signatures["pixels"](as_packed[None])["probabilities"].numpy().max()
    assert model.serve([files[0]])["probabilities"].numpy().max() == pytest.approx(
        expected, abs=1e-4
    )
    (answer,) = shardline.predict(tmp_path / "out", tmp_path / "in/0/0.png")["predictions"]
    assert answer["probability"] == pytest.approx(expected, abs=1e-4)
