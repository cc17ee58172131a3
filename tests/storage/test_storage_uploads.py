"""Resumable uploads, read back with Google's client."""

import random

import pytest

from faulty_http import FAULTS, scripted_faults
from storage_driver import StorageError

CHUNK = 8 << 20
CONTENT = random.Random(0).randbytes(2 * CHUNK + 1000)


def ranges_sent(bucket):
    return [r.headers["content-range"] for r in bucket.server.requests if r.method == "PUT"]


def test_googles_client_reads_back_what_we_write(bucket, storage):
    files = {f"size {n}+é?": CONTENT[:n] for n in (0, 1, CHUNK, CHUNK + 1, len(CONTENT))}
    for name, content in files.items():
        storage.write(bucket / f"out/{name}", content)
    assert bucket.files("out") == files


@pytest.mark.parametrize("fault", FAULTS)
def test_an_upload_survives_a_fault_at_every_step(strict_gcs, storage, monkeypatch, fault):
    monkeypatch.setenv("SHARDLINE_GCS_STALL_SECONDS", "0.2")
    struck = set()

    def strike_each_step_once(request):
        step = request.query.get("name"), request.headers.get("content-range")
        if request.method in ("POST", "PUT") and step not in struck:
            struck.add(step)
            return fault
        return None

    strict_gcs.server.choose_fault = strike_each_step_once
    for name, content in (("small", CONTENT[:1000]), ("large", CONTENT)):
        assert storage.write(strict_gcs / name, content)["size"] == len(content)
        assert strict_gcs.blobs[name].data == content
    assert strict_gcs.server.faults["PUT", fault] >= 4


def test_an_upload_resumes_from_what_the_server_kept(strict_gcs, storage):
    strict_gcs.server.keeps_at_most = 5 << 20
    strict_gcs.server.choose_fault = scripted_faults("PUT", None, None, "short")
    storage.write(strict_gcs / "a", CONTENT)
    assert strict_gcs.blobs["a"].data == CONTENT
    assert ranges_sent(strict_gcs)[2:5] == [
        f"bytes {CHUNK}-{2 * CHUNK - 1}/*",
        "bytes */*",
        f"bytes {13 << 20}-{2 * CHUNK - 1}/*",
    ]


def test_a_server_that_keeps_nothing_is_given_up_on(strict_gcs, storage, monkeypatch):
    monkeypatch.setenv("SHARDLINE_GCS_RETRY_SECONDS", "0.001")
    strict_gcs.server.keeps_at_most = 0
    with pytest.raises(StorageError, match=r"^io: .*kept none"):
        storage.write(strict_gcs / "a", b"content")


@pytest.mark.parametrize("early", [False, True])
def test_a_taken_name_is_settled_by_checksums(strict_gcs, storage, early):
    strict_gcs.server.checks_name_early = early
    strict_gcs.put("a", CONTENT)
    first = strict_gcs.blobs["a"]
    assert storage.write(strict_gcs / "a", CONTENT)["version"] == str(first.generation)
    with pytest.raises(StorageError, match=r"^already_exists: "):
        storage.write(strict_gcs / "a", CONTENT[::-1])
    assert strict_gcs.blobs["a"] is first


@pytest.mark.parametrize("chunk", [1, 2])
def test_a_lost_session_asks_the_owner_to_start_again(strict_gcs, storage, chunk):
    def forget_sessions(request):
        if request.headers.get("content-range", "").startswith(f"bytes {chunk * CHUNK}-"):
            strict_gcs.server.sessions.clear()

    strict_gcs.server.choose_fault = forget_sessions
    with pytest.raises(StorageError, match=r"^transient: cannot write .*lost") as failure:
        storage.write(strict_gcs / "a", CONTENT)
    assert "upload_id" not in str(failure.value)
    assert not strict_gcs.blobs


@pytest.mark.parametrize("name", ["", "folder/", "line\nbreak", "caf\\xe9", "n" * 1025])
def test_a_name_that_the_service_forbids_is_refused(strict_gcs, storage, name):
    with pytest.raises(StorageError, match=r"^usage: .*1,024 bytes of UTF-8"):
        storage.write(strict_gcs / name, b"x")
