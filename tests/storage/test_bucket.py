"""Packing from and to a bucket, and loading from one."""

import gzip
import json
import shutil
import time

import numpy as np
import pytest
from PIL import Image

import shardline
from faulty_http import FAULTS, seeded_faults
from support import class_folders, cli, cli_json, encode, files_of, picture, write

OPTIONS = ("--shards", 3, "--seed", 5)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    root = class_folders(tmp_path_factory.mktemp("photos"), {"cat": 25, "café +50%": 25})
    write(root / "cat/what? #1.png", encode(picture(1), "PNG"))
    write(root / "cat/broken.jpg", b"\xff\xd8\xff not an image")
    write(root / "cat/notes.txt", b"ignored")
    return root


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    return class_folders(tmp_path_factory.mktemp("many"), {"a": 300, "b": 300}, size=(16, 16))


def packed_locally(source, tmp_path, options=OPTIONS):
    cli("pack", source, tmp_path / "local", *options)
    return files_of(tmp_path / "local")


def downloads(server):
    return [request for request in server.requests if request.query.get("alt") == "media"]


def test_bucket_to_bucket_gives_the_bytes_of_a_local_run(bucket, photos, tmp_path):
    source = bucket.upload(photos, "raw")
    for placeholder in ("raw/", "raw/cat/"):
        bucket.put(placeholder, b"")
    bucket.put("raw-other/dog/1.jpg", encode(picture(2)))
    gzipped = gzip.compress((photos / "cat/0000.jpg").read_bytes())
    bucket.put("raw/cat/0000.jpg", gzipped, encoding="gzip")

    report = cli_json("pack", source, bucket / "ds", *OPTIONS)
    assert (report["packed"], report["rejected"], report["ignored"]) == (51, 1, 1)
    assert bucket.files_of("ds") == packed_locally(photos, tmp_path)
    cli("verify", bucket / "ds", "--decode")


@pytest.mark.parametrize("encoding", [None, "gzip"])
def test_a_label_file_may_be_in_the_bucket(bucket, photos, tmp_path, encoding):
    source = shutil.copytree(photos, tmp_path / "source")
    rows = [f"{p.relative_to(source)},{p.parent.name}" for p in sorted(source.rglob("*.jpg"))]
    labels = "\n".join(["path,label", *rows, "cat/missing.jpg,cat"]).encode()
    bucket.upload(source, "raw")
    bucket.put("raw/labels.csv", gzip.compress(labels) if encoding else labels, encoding=encoding)

    report = cli_json("pack", bucket / "raw/labels.csv", bucket / "ds", *OPTIONS)
    assert (report["packed"], report["rejected"]) == (50, 2)
    assert bucket.files_of("ds") == packed_locally(write(source / "labels.csv", labels), tmp_path)


def test_a_tenth_of_requests_failing_changes_nothing(strict_gcs, many, tmp_path, monkeypatch):
    monkeypatch.setenv("SHARDLINE_GCS_STALL_SECONDS", "0.3")
    server, options = strict_gcs.server, ("--shards", 12)
    source = strict_gcs.upload(many, "raw")
    server.choose_fault = seeded_faults(0.1)
    report = cli_json("pack", source, strict_gcs / "ds", *options)
    server.choose_fault = lambda request: None

    assert (report["packed"], report["rejected"]) == (600, 0)
    assert strict_gcs.files_of("ds") == packed_locally(many, tmp_path, options)
    assert all(server.faults["GET", fault] for fault in FAULTS)
    assert server.faults["PUT", "lost_reply"]


def test_small_objects_are_not_read_one_at_a_time(strict_gcs, many, tmp_path):
    source = strict_gcs.upload(many, "raw")
    strict_gcs.server.latency = 0.3
    cli("pack", source, tmp_path / "ds", "--shards", 1, "--split", "train=1")
    assert strict_gcs.server.most_in_flight >= 100
    assert len(downloads(strict_gcs.server)) == 600


def test_a_burst_of_429s_is_waited_out(strict_gcs, many, tmp_path, monkeypatch):
    monkeypatch.delenv("SHARDLINE_GCS_RETRY_SECONDS")
    server, began = strict_gcs.server, []

    def refuse_for_a_second(request):
        if not began and request.query.get("alt") == "media":
            began.append(time.monotonic())
        return "429" if began and time.monotonic() < began[0] + 1 else None

    source = strict_gcs.upload(many, "raw")
    server.choose_fault = refuse_for_a_second
    report = cli_json("pack", source, tmp_path / "ds", "--shards", 1, "--split", "train=1")
    assert (report["packed"], report["rejected"]) == (600, 0)
    # Backoff alone would send each of 256 reads at least four times in that second.
    assert 0 < server.faults["GET", "429"] < 4 * 256


def test_an_image_replaced_after_listing_is_rejected(strict_gcs, photos):
    def replace_on_first_read(request):
        if request.path.endswith("cat%2F0003.jpg"):
            strict_gcs.put("raw/cat/0003.jpg", encode(picture(3)))

    source = strict_gcs.upload(photos, "raw")
    strict_gcs.server.choose_fault = replace_on_first_read
    cli("pack", source, strict_gcs / "ds")
    rows = map(json.loads, strict_gcs.blobs["ds/rejected.jsonl"].data.splitlines())
    assert ("cat/0003.jpg", "changed") in [(row["path"], row["reason"]) for row in rows]


def test_a_missing_bucket_stops_the_run(bucket, tmp_path):
    rows = b"path,label\ngs://no-such-bucket/a.jpg,cat\ngs://no-such-bucket/b.jpg,dog\n"
    for source in ("gs://no-such-bucket/raw", write(tmp_path / "labels.csv", rows)):
        errors = cli("pack", source, tmp_path / "ds", status=1).stderr
        assert "the bucket no-such-bucket does not exist" in errors


def test_the_billing_project_pays_for_every_request(strict_gcs, photos):
    source = strict_gcs.upload(photos, "raw")
    strict_gcs.server.payer = "payer"
    assert "--billing-project" in cli("pack", source, strict_gcs / "ds", status=1).stderr
    cli("pack", source, strict_gcs / "ds", "--billing-project", "payer")


@pytest.fixture(scope="module")
def large_dataset(tmp_path_factory):
    """About 20 MB, so that each shard takes several reads."""
    root = tmp_path_factory.mktemp("large")
    noise = np.random.default_rng(0)
    for i in range(160):
        image = Image.fromarray(noise.integers(0, 256, (256, 256, 3), dtype=np.uint8))
        write(root / f"raw/{i % 2}/{i}.jpg", encode(image, quality=100))
    cli("pack", root / "raw", root / "ds", "--shards", 2, "--split", "train=1")
    return root / "ds"


def epoch(dataset, **options):
    batches = shardline.open(dataset).batches("train", batch_size=16, size=24, seed=3, **options)
    return [[array.tolist() for array in (b.ids, b.labels, b.mask, b.images)] for b in batches]


def test_the_loader_gives_the_batches_it_gives_from_disk(bucket, large_dataset):
    assert epoch(bucket.upload(large_dataset, "ds")) == epoch(large_dataset)


@pytest.mark.parametrize("hosts", [1, 7])
def test_an_epoch_reads_the_dataset_once_in_large_reads(strict_gcs, large_dataset, hosts):
    dataset = strict_gcs.upload(large_dataset, "ds")
    for host in range(hosts):
        share = {"host": host, "hosts": hosts}
        assert epoch(dataset, **share) == epoch(large_dataset, **share)
    size = sum(shard.stat().st_size for shard in large_dataset.glob("*.tfrecord"))
    assert size <= strict_gcs.server.bytes_served <= 1.1 * size
    reads = [r for r in downloads(strict_gcs.server) if r.path.endswith(".tfrecord")]
    assert size / len(reads) > 1e6


def test_closing_the_loader_does_not_wait_for_a_stalled_bucket(strict_gcs, large_dataset):
    server = strict_gcs.server
    dataset = shardline.open(strict_gcs.upload(large_dataset, "ds"))
    server.choose_fault = lambda request: "stall" if request.path.endswith(".tfrecord") else None
    batches = iter(dataset.batches("train", batch_size=16, size=24))
    while not server.faults:
        time.sleep(0.01)
    batches.close()
    ranges = [(r.path, r.headers.get("range")) for r in downloads(server)]
    assert len(ranges) == len(set(ranges))  # No stalled read lived to be tried again.
