"""A bit that is flipped on the way is read again, and is not taken for damage."""

import gzip
import shutil
from collections import Counter

import numpy as np
import pytest
from PIL import Image

import shardline
from faulty_http import flip_a_bit
from support import cli, cli_json, encode, files_of, write

SHARD = "train-00000-of-00001.tfrecord"


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    """One shard of 5 MB, so that no read of it covers the object and has a checksum."""
    root = tmp_path_factory.mktemp("transit")
    noise = np.random.default_rng(0)
    for i in range(40):
        image = Image.fromarray(noise.integers(0, 256, (256, 256, 3), dtype=np.uint8))
        write(root / f"in/{i % 2}/{i}.jpg", encode(image, quality=100))
    shardline.pack(root / "in", root / "ds", shards=1, split="train=1")
    return root / "ds"


def flip_first_reads(server, position, times=1):
    """Flips a bit at `position(size)` in the first downloads of each object, with no checksum."""
    respond, reads = server.respond, Counter()

    def flipping(request):
        reply = respond(request)
        if request.query.get("alt") == "media" and len(reply.body) > 1:
            reply.headers.pop("X-Goog-Hash", None)
            reads[request.path] += 1
            if reads[request.path] <= times:
                body = bytearray(reply.body)
                body[position(len(body))] ^= 1
                reply.body = bytes(body)
        return reply

    server.respond = flipping
    return reads


def epoch(path):
    return [batch.images.tobytes() for batch in shardline.open(path).batches("train", 8, 16)]


READERS = {
    "batches": lambda path, out: epoch(path),
    "records": lambda path, out: shardline.open(path).records("train", [7, 39, 7]),
    "verify": lambda path, out: cli_json("verify", path)["problems"],
    "audit": lambda path, out: cli_json("audit", path)["records"],
    "extract": lambda path, out: cli("inspect", path, "--extract", out) and files_of(out),
    "foreign": lambda path, out: cli_json("verify", f"{path}/{SHARD}")["records"],
}


@pytest.mark.parametrize("reader", READERS)
def test_the_start_of_every_file_is_read_again(strict_gcs, local, tmp_path, reader):
    path = strict_gcs.upload(local, "ds")
    flip_first_reads(strict_gcs.server, lambda size: 0)
    assert READERS[reader](path, tmp_path / "a") == READERS[reader](local, tmp_path / "b")


@pytest.mark.parametrize("reader", READERS)
def test_an_image_is_read_again(strict_gcs, local, tmp_path, reader):
    path = strict_gcs.upload(local, "ds")
    flips = iter(["flip"] * 2)
    strict_gcs.server.choose_fault = lambda request: (
        next(flips, None) if request.path.endswith(SHARD) and "range" in request.headers else None
    )
    assert READERS[reader](path, tmp_path / "a") == READERS[reader](local, tmp_path / "b")
    assert strict_gcs.server.faults["GET", "flip"] == 2


@pytest.mark.parametrize("position", [lambda size: 0, lambda size: size // 2], ids=["start", "mid"])
def test_a_compressed_file_is_read_again(strict_gcs, local, position):
    strict_gcs.put("a.tfrecord", gzip.compress((local / SHARD).read_bytes(), 1))
    reads = flip_first_reads(strict_gcs.server, position)
    assert cli_json("verify", strict_gcs / "a.tfrecord")["records"] == 40
    assert reads.total() > 2


def test_real_damage_is_reported_after_a_few_reads(strict_gcs, local, tmp_path):
    damaged = shutil.copytree(local, tmp_path / "ds")
    write(damaged / SHARD, flip_a_bit((local / SHARD).read_bytes()))
    path = strict_gcs.upload(damaged, "ds")
    with pytest.raises(shardline.ShardlineError, match=f"{SHARD} at offset .*fails its checksum"):
        epoch(path)
    assert strict_gcs.server.bytes_served < 1.2 * (local / SHARD).stat().st_size
