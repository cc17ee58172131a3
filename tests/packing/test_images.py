"""Whatever pack accepts, TensorFlow decodes without a warning, upright and in the right colours."""

import csv
import io
import json
import os
import random
from collections import Counter

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageOps

from image_files import (
    FORMATS,
    ORIENTATION,
    Packed,
    bmp,
    exif,
    flat_jpeg,
    pack_arguments,
    png,
    reference,
    segment,
    without_segments,
)
from support import cli, encode, picture, psnr


def test_one_undecodable_jpeg_is_rejected_by_name(tmp_path):
    files = {f"good{i}": encode(picture(i)) for i in range(5)}
    jpeg = files["good0"]
    packed = Packed(tmp_path, {**files, "bad": jpeg[:-60] + b"\xff\xd3" + jpeg[-58:]})
    assert packed.rejected == {"bad": "corrupt"}
    assert packed.stored == files


def test_each_kind_of_non_image_has_its_own_reason(tmp_path):
    files = {
        "empty": b"",
        "zeros": bytes(4096),
        "html": b"\n<!DOCTYPE html><title>404</title>",
        "not_an_image": b"BMW owners' manual, third edition",
        "unsupported": b"<svg xmlns='http://www.w3.org/2000/svg'/>",
    }
    whole = {kind: encode(picture(0), kind) for kind in FORMATS}
    cut = {kind: content[: len(content) * 9 // 10] for kind, content in whole.items()}
    packed = Packed(tmp_path, {**files, **cut, "good": whole["JPEG"]})
    assert packed.rejected == {name: name for name in files} | dict.fromkeys(cut, "truncated")


def test_stray_bytes_are_repaired_once_and_losslessly(tmp_path, capfd):
    clean = encode(picture(0), progressive=True)
    files = {
        "header": clean.replace(b"\xff\xdb", b"stray\xff\xdb", 1),
        "end": clean[:-2] + bytes(40) + clean[-2:],
    }
    packed = Packed(tmp_path, {**files, "clean": clean})
    for name, content in files.items():
        np.testing.assert_array_equal(packed.pixels(name), packed.pixels("clean"))
        assert "JPEG" not in capfd.readouterr().err
        tf.io.decode_jpeg(content)
        assert "extraneous bytes" in capfd.readouterr().err


def test_sound_jpegs_of_every_kind_keep_their_pixels_and_on_request_their_bytes(tmp_path):
    files = {
        "progressive": encode(picture(0), progressive=True),
        "grey": encode(picture(0).convert("L")),
        "rgb": encode(picture(0), keep_rgb=True),
        "restarts": encode(picture(0), restart_marker_blocks=2),
        "no_huffman_tables": without_segments(encode(picture(0)), 0xC4),
        "upright": encode(picture(0), exif=exif(1)),
        "trailer": encode(picture(0)) + b"a phone's video follows",
        "500_scans": flat_jpeg(64, 48, scans=500),
    }
    assert Packed(tmp_path / "kept", files, "--format=png", "--keep-metadata").stored == files
    packed = Packed(tmp_path, files, "--format=png")
    assert packed.stored == files | dict.fromkeys(["upright", "trailer"], encode(picture(0)))
    for name, content in files.items():
        assert psnr(packed.pixels(name), reference(content)) > 45, name


def test_progressive_jpegs_are_recoded_losslessly_when_asked(tmp_path):
    kinds = [{"subsampling": 0}, {"subsampling": 1}, {"subsampling": 2}, {"keep_rgb": True}]
    files = {
        str(i): encode(picture(i, (61 + i, 43 + i)), progressive=True, **kinds[i % 4])
        for i in range(20)
    }
    files["grey"] = encode(picture(0).convert("L"), progressive=True)
    whole = files["2"]
    untouched = {
        "baseline": encode(picture(0)),
        "coarse": whole[: whole.rindex(b"\xff\xda")] + b"\xff\xd9",  # Decoders smooth it.
    }
    arguments = pack_arguments(tmp_path, {**files, **untouched, "cut": whole[:-40]})
    assert "22 of 23 images are progressive" in cli(*arguments).stderr
    refusal = cli(*arguments, "--progressive=baseline", status=1).stderr
    assert "--progressive was keep and is now baseline" in refusal

    kept = (tmp_path / "dataset").rename(tmp_path / "kept")
    packed = Packed(tmp_path, {**files, **untouched, "cut": b""}, "--progressive=baseline")
    assert packed.rejected == {"cut": "truncated"}
    assert packed.stored.items() > untouched.items()
    for name, content in files.items():
        assert "progressive" not in Image.open(io.BytesIO(packed.stored[name])).info
        for method in ("INTEGER_FAST", "INTEGER_ACCURATE"):
            ours, theirs = (
                tf.io.decode_jpeg(jpeg, channels=3, dct_method=method)
                for jpeg in (packed.stored[name], content)
            )
            np.testing.assert_array_equal(ours, theirs)
    assert "--progressive was baseline and is now keep" in cli(*arguments, status=1).stderr

    def pack_to(name, *flags):
        process = cli(*arguments[:2], tmp_path / name, *arguments[3:], "--json", *flags)
        return json.loads(process.stdout)["reused"], process.stderr

    def shards(folder):
        return [path.read_bytes() for path in sorted(folder.glob("*.tfrecord*"))]

    reused, _ = pack_to("again", "--progressive=baseline", f"--reuse={kept}")
    assert reused == 1
    assert shards(tmp_path / "again") == shards(packed.dataset)
    reused, notes = pack_to("back", f"--reuse={packed.dataset}")
    assert (reused, "packed with --progressive baseline" in notes) == (0, True)
    assert shards(tmp_path / "back") == shards(kept)


def test_other_formats_are_told_by_content_and_give_their_first_frame(tmp_path):
    first, second = picture(0), picture(1)
    files = {kind: encode(first, kind) for kind in FORMATS}
    for kind in ["PNG", "WEBP", "GIF", "TIFF"]:
        files[f"animated {kind}"] = encode(first, kind, save_all=True, append_images=[second])
    for method in ["tiff_lzw", "tiff_adobe_deflate", "packbits", "jpeg"]:
        files[method] = encode(first, "TIFF", compression=method)
    packed = Packed(tmp_path, files)
    for name, content in files.items():
        assert packed.stored[name].startswith(b"\xff\xd8\xff")
        assert psnr(packed.pixels(name), reference(content)) > 33, name


def test_run_length_bmp_with_literals_and_jumps(tmp_path):
    palette = b"".join(bytes([level] * 3 + [0]) for level in (10, 20, 30, 40))
    runs = bytes([2, 1, 0, 3, 2, 3, 2, 0, 0, 0, 0, 2, 3, 0, 2, 3, 0, 1])
    packed = Packed(tmp_path, {"rle": bmp(5, 2, 8, 1, runs, palette)}, "--format=png")
    assert packed.pixels("rle")[..., 0].tolist() == [[10, 10, 10, 40, 40], [20, 20, 30, 40, 30]]


def test_cmyk_and_ycck_have_the_right_colours(tmp_path):
    rgb = picture(0)
    inks = rgb.convert("CMYK")
    adobe = encode(inks, quality=98)
    # Pillow inverts ink as it saves. YCCK is the YCbCr of plain ink, with inverted black.
    colour = Image.merge("RGB", inks.split()[:3]).convert("YCbCr")
    planes = [*map(ImageOps.invert, colour.split()), inks.getchannel("K")]
    ycck = without_segments(encode(Image.merge("CMYK", planes), quality=98), 0xEE)
    inverted = Image.merge("CMYK", [ImageOps.invert(plane) for plane in inks.split()])
    files = {
        "adobe": adobe,
        "plain": without_segments(encode(inverted, quality=98), 0xEE),
        "ycck": ycck[:2] + segment(0xEE, b"Adobe\0\x64\0\0\0\0\2") + ycck[2:],
        "damaged_profile": encode(inks, quality=98, icc_profile=b"not a profile" * 20),
        "tiff": encode(inks, "TIFF"),
    }
    packed = Packed(tmp_path, files)
    for name in files:
        assert psnr(packed.pixels(name), rgb) > 33, name


def test_orientation_is_applied_in_every_format_and_the_tag_is_gone(tmp_path):
    stored = picture(0)
    turns = [None, 0, 3, 1, 5, 4, 6, 2]  # Image.Transpose, for orientations 1 to 8
    files, upright = {}, {}
    for orientation, turn in enumerate(turns, 1):
        for kind in ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"]:
            name = f"{kind}{orientation}"
            files[name] = encode(
                stored, kind, exif=exif(orientation), quality=95 if kind != "TIFF" else None
            )
            upright[name] = stored if turn is None else stored.transpose(Image.Transpose(turn))
    files["late"] = png(2, 1, 8, 0, b"\0\x10\x20", b"eXIf" + exif(6)[6:])
    upright["late"] = Image.frombytes("L", (1, 2), b"\x10\x20").convert("RGB")

    packed = Packed(tmp_path, files)
    for name, expected in upright.items():
        assert packed.sizes[name] == expected.size, name
        assert psnr(packed.pixels(name), expected) > 28, name
        assert Image.open(io.BytesIO(packed.stored[name])).getexif().get(ORIENTATION, 1) == 1


def test_alpha_is_laid_on_white_and_16_bits_are_scaled(tmp_path):
    rgba = picture(0)
    rgba.putalpha(picture(1).convert("L"))
    deep = Image.fromarray(np.arange(0, 65536, 64, dtype=np.uint16).reshape(32, 32))
    palette = picture(0).quantize(16)
    files = {
        "palette png": encode(palette, "PNG", transparency=3),
        "palette gif": encode(palette, "GIF", transparency=3),
        "palette tiff": encode(palette, "TIFF"),
        "rgba webp": encode(rgba, "WEBP", lossless=True),
        "rgba avif": encode(rgba, "AVIF", quality=100, subsampling="4:4:4"),
        "rgba heic": encode(rgba, "HEIF", quality=-1, chroma=444),
        "deep heic": encode(deep, "HEIF", quality=-1),
    }
    for kind in ["PNG", "TIFF"]:
        for name, image in {"rgba": rgba, "grey alpha": rgba.convert("LA"), "deep": deep}.items():
            files[f"{name} {kind}"] = encode(image, kind)
    packed = Packed(tmp_path, files, "--format=png", "--as-read")
    for name, content in files.items():
        assert psnr(packed.pixels(name), reference(content)) > 45, name


@pytest.mark.parametrize("stored_as", ["jpeg", "png"])
def test_real_files_of_every_format(shared_data, tmp_path, capfd, stored_as):
    with (shared_data / "formats-expected.csv").open() as file:
        rows = {row["path"]: row for row in csv.DictReader(file)}
    files = {path: (shared_data / "formats" / path).read_bytes() for path in rows}
    packed = Packed(tmp_path, files, f"--format={stored_as}", "--as-read")

    capfd.readouterr()  # TensorFlow's start-up notices
    scores = {}
    for path, row in rows.items():
        outcome = "packed" if path in packed.stored else "rejected"
        assert row["outcome"] in (outcome, "either"), path
        if outcome == "packed":
            pixels = packed.pixels(path)
            if files[path].endswith(packed.stored[path][-200:]):  # It was at most stripped.
                original = tf.io.decode_jpeg(files[path], 3, dct_method="INTEGER_ACCURATE")
                np.testing.assert_array_equal(pixels, original, path)
        if row["outcome"] == "packed":
            assert packed.sizes[path] == (int(row["width"]), int(row["height"])), path
            expected = reference(files[path])
            scores[path] = psnr(pixels, expected)
    floor = {"jpeg": 24, "png": 38}[stored_as]
    assert {path: score for path, score in scores.items() if score < floor} == {}
    assert capfd.readouterr().err == ""


def damage(content, rng):
    at, length = rng.randrange(len(content)), rng.choice([1, 1, 2, 9, 80])
    inserted, removed = rng.choice([(length, length), (length, 0), (0, length)])
    filler = rng.choice([rng.randbytes(inserted), bytes(inserted), b"\xff" * inserted])
    return content[:at] + filler + content[at + removed :]


def test_tensorflow_decodes_every_damaged_file_that_is_accepted(tmp_path, capfd):
    image = picture(0, (80, 56))
    originals = [encode(image, kind) for kind in FORMATS]
    originals += 4 * [
        encode(image, optimize=True, subsampling=1),
        encode(picture(1, (400, 90)), optimize=True, quality=30),
        encode(image, progressive=True),
        encode(image, restart_marker_blocks=3),
        encode(image.convert("L"), exif=exif(1)),
    ]
    rng = random.Random(1)
    files = {str(i): damage(rng.choice(originals), rng) for i in range(3000)}
    packed = Packed(tmp_path, files, "--resize=500")

    outcomes = Counter(packed.stored[name] == files[name] for name in packed.stored)
    assert min(outcomes[True], outcomes[False], len(packed.rejected)) > 200
    capfd.readouterr()  # TensorFlow's start-up notices
    for name in packed.stored:
        packed.pixels(name)
    assert capfd.readouterr().err == ""


def test_resizing_matches_pillow_and_does_not_depend_on_vector_code(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (150, 201, 3), dtype=np.uint8)
    detailed = Image.fromarray(noise).resize((1003, 749), Image.Resampling.BICUBIC)
    files = {
        "jpeg": encode(detailed),
        "turned": encode(detailed, exif=exif(6)),
        "png": encode(detailed, "PNG", compress_level=0),
        "small": encode(picture(0), "PNG"),
    }
    packed = Packed(tmp_path / "lossless", files, "--resize=90", "--format=png")
    assert packed.sizes == {
        "jpeg": (121, 90),
        "turned": (90, 121),
        "png": (121, 90),
        "small": (64, 48),
    }
    for name, size in packed.sizes.items():
        expected = reference(files[name]).resize(size, Image.Resampling.BILINEAR)
        assert psnr(packed.pixels(name), expected) > 33, name

    scalar = Packed(
        tmp_path / "scalar", files, "--resize=90", env=os.environ | {"JSIMD_FORCENONE": "1"}
    )
    assert scalar.stored == Packed(tmp_path / "vector", files, "--resize=90").stored
