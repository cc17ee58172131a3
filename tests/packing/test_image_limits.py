"""Images that are too large, and codecs that are not installed."""

import os
import struct
import subprocess

import pytest
import tensorflow as tf

from image_files import Packed, bmp, flat_jpeg, pack_arguments, png
from support import cli, encode, picture, write


def capped(megabytes, seconds):
    """Limits the memory a process may write to, which leaves out address space it only reserves."""
    return [f"--data={megabytes << 20}", f"--cpu={seconds}"]


def test_limits_are_judged_from_the_header(tmp_path):
    side = 20_000
    tiff = encode(picture(0), "TIFF")
    for tag, value in [(256, 64), (257, 48), (278, 48)]:
        tiff = tiff.replace(*(struct.pack("<HHII", tag, 4, 1, v) for v in (value, side)))
    gif = encode(picture(0), "GIF")
    webp = encode(picture(0), "WEBP", save_all=True, append_images=[picture(1)])
    huge = {
        "jpeg": flat_jpeg(side, side),
        "png": png(side, side, 8, 2, bytes(100)),
        "gif": gif[:6] + struct.pack("<2H", side, side) + gif[10:],
        "bmp": bmp(side, side, 8, 1, b"\0\1"),
        "tiff": tiff,
        "webp": webp[:24] + side.to_bytes(3, "little") * 2 + webp[30:],
        "avif": encode(picture(0), "AVIF").replace(
            struct.pack(">2I", 64, 48), struct.pack(">2I", side, side)
        ),
        "scans": flat_jpeg(16_000, 16_000, scans=501),
    }
    hollow = {
        "hollow jpeg": flat_jpeg(16_000, 16_000)[:400],
        "hollow png": png(16_000, 16_000, 8, 2, bytes(100)),
        "hollow bmp": bmp(16_000, 16_000, 24, 0, bytes(100)),
    }
    files = {**huge, **hollow, "good": encode(picture(0))}
    packed = Packed(tmp_path, files, "--threads=2", limits=capped(400, 3))
    assert packed.rejected == dict.fromkeys(huge, "too_large") | dict.fromkeys(hollow, "truncated")
    assert "2^28" in packed.detail("png")
    assert "500 scans" in packed.detail("scans")


def test_many_huge_images_share_one_memory_budget(tmp_path):
    # The coefficients of each take 340 MB, so eight at once would take 2.7 GB.
    files = {str(i): flat_jpeg(13_000, 13_000 + i) for i in range(8)}
    packed = Packed(tmp_path, files, "--threads=8", limits=capped(1500, 60))
    assert packed.stored == files


def test_what_tensorflow_would_refuse_as_too_large_is_shrunk(tmp_path):
    packed = Packed(tmp_path, {"huge": flat_jpeg(13_400, 13_400)})
    width, height = packed.sizes["huge"]
    assert 0.999 * 2**29 < width * height * 3 < 2**29
    assert tf.io.extract_jpeg_shape(packed.stored["huge"]).numpy().tolist() == [height, width, 1]


@pytest.mark.parametrize(
    ("kind", "variable", "package"),
    [("TIFF", "SHARDLINE_LIBTIFF", "libtiff6"), ("HEIF", "SHARDLINE_LIBHEIF", "libheif1")],
)
def test_a_missing_codec_stops_the_job_until_it_is_installed(tmp_path, kind, variable, package):
    files = {"photo": encode(picture(0)), "other": encode(picture(1), kind)}
    env = os.environ | {variable: str(tmp_path / "missing.so")}
    process = cli(*pack_arguments(tmp_path, files), env=env, status=1)
    assert f"apt-get install {package}" in process.stderr
    assert not (tmp_path / "dataset" / "manifest.json").exists()
    assert Packed(tmp_path, files).rejected == {}


@pytest.mark.parametrize(("kind", "plugin"), [("HEIF", "libde265"), ("AVIF", "dav1d")])
def test_a_missing_libheif_plugin_stops_the_job(tmp_path, kind, plugin):
    # The real libheif, behind a library that says it has no decoders.
    source = write(tmp_path / "bare.c", b"int heif_have_decoder_for_format(int f) { return 0; }")
    library = tmp_path / "bare.so"
    link = ["-shared", "-Wl,--no-as-needed", "-l:libheif.so.1"]
    subprocess.run(["cc", source, *link, "-o", library], check=True)
    arguments = pack_arguments(tmp_path, {"photo": encode(picture(0), kind)})
    process = cli(*arguments, env=os.environ | {"SHARDLINE_LIBHEIF": str(library)}, status=1)
    assert f"apt-get install libheif-plugin-{plugin}" in process.stderr
