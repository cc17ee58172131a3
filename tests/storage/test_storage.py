"""Reading and listing Cloud Storage."""

import gzip
import os
import random
import re
import socket
import subprocess
import time
from pathlib import Path

import pytest

from faulty_http import FAULTS, scripted_faults
from storage_driver import BUILT, StorageError
from strict_gcs import crc32c


def test_a_bucket_behaves_like_every_other_storage(bucket):
    process = subprocess.run(
        [BUILT / "storage_test", "--gtest_filter=Behaviour.*/bucket"],
        env={**os.environ, "SHARDLINE_TEST_BUCKET": bucket.url},
        capture_output=True,
        text=True,
        errors="replace",
        timeout=300,
    )
    assert process.returncode == 0, process.stdout
    assert re.search(r"PASSED +\] [1-9]\d+ tests", process.stdout)


def test_folder_placeholders_are_not_objects(bucket, storage):
    for name in ("a/", "a/empty/", "a/photo.jpg"):
        bucket.put(name, b"")
    assert [found["path"] for found in storage.list(bucket / "")] == [bucket / "a/photo.jpg"]
    assert storage.stat(bucket / "a/") is None


def test_a_pinned_object_that_is_gone_has_changed(bucket, storage):
    bucket.put("a", b"content")
    version = storage.stat(bucket / "a")["version"]
    bucket.delete("a")
    with pytest.raises(StorageError, match=r"^changed: "):
        storage.read(bucket / "a", version=version)


def test_a_missing_bucket_is_never_a_missing_object(bucket, storage):
    path = "gs://no-such-bucket/a"
    for attempt in (
        lambda: storage.list(path),
        lambda: storage.stat(path),
        lambda: storage.read(path),
        lambda: storage.read(path, version="1"),
        lambda: storage.write(path, b"x"),
        lambda: storage.call("delete", path=path),
    ):
        with pytest.raises(StorageError, match=r"^io: .*bucket no-such-bucket does not exist"):
            attempt()


@pytest.mark.parametrize("path", ["gs://", "gs:///a", "gs://my bucket/a", "gs://../a", "gs://b?x"])
def test_an_impossible_bucket_is_refused_unasked(strict_gcs, storage, path):
    with pytest.raises(StorageError, match=r"^usage: .*names no bucket"):
        storage.stat(path)
    assert not strict_gcs.server.requests


def check_reads_as(storage, path, content):
    [listed] = storage.list(path)
    assert listed == storage.stat(path)
    assert listed["size"] == len(content)
    for version in ("", listed["version"]):
        assert storage.read(path, version=version) == content
        for offset in (0, 5, len(content) - 3, len(content) + 1):
            part = storage.read(path, version=version, offset=offset, length=9)
            assert part == content[offset : offset + 9]
    assert storage.read_blocks(path) == content


TEXT = b"".join(b"images/%d.jpg,cat\n" % i for i in range(2000))


@pytest.mark.parametrize(
    "stored",
    [gzip.compress(TEXT), gzip.compress(TEXT[:99]) + gzip.compress(TEXT[99:])],
    ids=["one member", "two members"],
)
def test_a_gzip_encoded_object_reads_as_its_content(bucket, storage, stored):
    bucket.put("labels.csv", stored, encoding="gzip")
    check_reads_as(storage, bucket / "labels.csv", TEXT)


def test_gzip_that_the_service_inflates_or_that_is_mislabelled(strict_gcs, storage):
    strict_gcs.put("inflated", gzip.compress(TEXT), encoding="gzip", always_inflated=True)
    strict_gcs.put("plain", TEXT, encoding="gzip")
    check_reads_as(storage, strict_gcs / "inflated", TEXT)
    check_reads_as(storage, strict_gcs / "plain", TEXT)


def test_blocks_of_a_gzip_encoded_object_share_one_download(strict_gcs, storage):
    stored = gzip.compress(TEXT * 500, 1)
    strict_gcs.put("a", stored, encoding="gzip")
    assert storage.read_blocks(strict_gcs / "a") == TEXT * 500
    assert strict_gcs.server.bytes_served == 2 * len(stored)  # The other is to learn its size.


def test_bad_gzip_spoils_its_own_read_and_not_the_listing(strict_gcs, storage):
    strict_gcs.put("bomb", gzip.compress(bytes(16 << 20)) * 640, encoding="gzip")
    strict_gcs.put("cut", gzip.compress(TEXT)[:-9], encoding="gzip")
    assert len(storage.list(strict_gcs / "c")) == 1
    with pytest.raises(StorageError, match=r"^data: .*/cut: its gzip encoding is damaged"):
        storage.read(strict_gcs / "cut")
    with pytest.raises(StorageError, match=r"^data: .*/bomb: .*limit of 1 GiB"):
        storage.read(strict_gcs / "bomb")


@pytest.mark.parametrize("fault", FAULTS)
def test_every_fault_is_retried(strict_gcs, storage, monkeypatch, fault):
    monkeypatch.setenv("SHARDLINE_GCS_STALL_SECONDS", "0.2")
    strict_gcs.put("a", TEXT)
    for ask, answer in (
        (lambda: storage.read(strict_gcs / "a"), TEXT),
        (lambda: storage.read(strict_gcs / "a", length=len(TEXT)), TEXT),
        (lambda: storage.list(strict_gcs / "")[0]["size"], len(TEXT)),
    ):
        strict_gcs.server.choose_fault = scripted_faults("GET", fault)
        assert ask() == answer
    assert strict_gcs.server.faults["GET", fault] == 3


def test_blocks_are_checked_together(strict_gcs, storage):
    strict_gcs.put("a", bytes(5 << 20))
    blob = strict_gcs.blobs["a"]
    blob.data = b"!" + blob.data[1:]
    assert blob.crc32c != crc32c(blob.data)
    with pytest.raises(StorageError, match=r"^io: .*CRC32C"):
        storage.read_blocks(strict_gcs / "a")


def test_retries_end_with_the_last_cause(strict_gcs, storage, monkeypatch):
    monkeypatch.setenv("SHARDLINE_GCS_RETRY_SECONDS", "0.001")
    strict_gcs.server.choose_fault = lambda request: "503"
    with pytest.raises(StorageError, match=r"^io: cannot read gs://.*503.*tried 11 times"):
        storage.read(strict_gcs / "a")
    assert len(strict_gcs.server.requests) == 11


def test_a_server_that_is_not_there_is_reported_early(storage, monkeypatch):
    monkeypatch.setenv("SHARDLINE_GCS_RETRY_SECONDS", "0.001")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"127.0.0.1:{deaf.getsockname()[1]}/")
        with pytest.raises(StorageError, match=r"^io: .*cannot be reached.*EMULATOR"):
            storage.stat("gs://bucket/a")


def test_a_setting_that_makes_no_sense_is_refused(storage, monkeypatch):
    monkeypatch.setenv("SHARDLINE_GCS_STALL_SECONDS", "soon")
    with pytest.raises(StorageError, match=r"^usage: SHARDLINE_GCS_STALL_SECONDS is \"soon\""):
        storage.stat("gs://bucket/a")


def test_hundreds_of_reads_fly_at_once_on_reused_connections(strict_gcs, storage):
    contents = [random.Random(i).randbytes(100) for i in range(200)]
    for i, content in enumerate(contents):
        strict_gcs.put(f"{i:03}", content)
    listed = storage.list(strict_gcs / "", page_size=30)
    strict_gcs.server.latency = 0.5
    for _ in range(3):
        assert storage.read_all(listed) == contents
    assert strict_gcs.server.most_in_flight > 150
    assert strict_gcs.server.connections <= 200


def test_large_ranges_share_the_budget_and_the_end(strict_gcs, storage, monkeypatch):
    monkeypatch.setenv("SHARDLINE_GCS_STALL_SECONDS", "3600")
    content, length = random.Random(0).randbytes(300_000), 256 << 10
    strict_gcs.put("a", content)
    reads = [{"path": strict_gcs / "a", "offset": i, "length": length} for i in range(53)]
    strict_gcs.server.choose_fault = scripted_faults("GET", "503", "reset", "short")
    storage.arguments = ["100"]
    start = time.monotonic()
    assert storage.read_all(reads) == [content[i : i + length] for i in range(53)]
    assert time.monotonic() - start >= 0.5
    names = Path(f"/proc/{storage.process.pid}/task").glob("*/comm")
    assert sum(name.read_text() == "shardline-http\n" for name in names) > 8

    strict_gcs.server.choose_fault = lambda request: "stall"
    storage.call("start_reads", reads=reads)
    storage.call("reopen")
    with pytest.raises(StorageError, match=r"^cancelled: "):
        storage.call("finish_reads")


def test_reads_keep_to_their_budget(strict_gcs, storage):
    strict_gcs.put("a", b"x")
    storage.arguments = ["100"]
    start = time.monotonic()
    storage.read_all([{"path": strict_gcs / "a"}] * 53)
    assert time.monotonic() - start >= 0.5


def test_closing_ends_running_sleeping_and_queued_requests(strict_gcs, storage, monkeypatch):
    monkeypatch.setenv("SHARDLINE_GCS_STALL_SECONDS", "3600")
    monkeypatch.setenv("SHARDLINE_GCS_RETRY_SECONDS", "3600")
    server = strict_gcs.server
    server.choose_fault = lambda request: "stall" if server.requests else "503"
    storage.call("start_reads", reads=[{"path": strict_gcs / "a"}] * 600)
    while len(server.requests) < 2:
        time.sleep(0.01)
    storage.call("reopen")
    with pytest.raises(StorageError, match=r"^cancelled: "):
        storage.call("finish_reads")
