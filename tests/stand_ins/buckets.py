"""Fixtures that give a test an empty bucket on a loopback server.

Each points STORAGE_EMULATOR_HOST at its server, for this process and those it starts.
"""

import socket
import subprocess
import time
import uuid
from pathlib import Path

import pytest

from storage_driver import Driver
from strict_gcs import StrictGcs
from support import PROGRAM


class Bucket:
    """`bucket / "a/b"` is a gs:// path. Subclasses supply `put` and `files`."""

    def __init__(self, endpoint):
        self.endpoint = endpoint
        self.name = f"test-{uuid.uuid4().hex[:12]}"
        self.url = f"gs://{self.name}"

    def __truediv__(self, name):
        return f"{self.url}/{name}"

    def upload(self, folder, prefix):
        """Copies a local folder to `prefix`, and returns its gs:// path."""
        for file in Path(folder).rglob("*"):
            if file.is_file():
                self.put(f"{prefix}/{file.relative_to(folder)}", file.read_bytes())
        return self / prefix

    def files_of(self, prefix):
        """As `support.files_of`, for a dataset in this bucket."""
        files = self.files(prefix)
        return {name: data for name, data in files.items() if not name.startswith("sources/")}

    def google_bucket(self):
        """This bucket, through Google's own client."""
        from google.auth.credentials import AnonymousCredentials
        from google.cloud import storage

        options = {"api_endpoint": self.endpoint}
        return storage.Client("test", AnonymousCredentials(), client_options=options).bucket(
            self.name
        )

    def files(self, prefix):
        """Everything in the folder `prefix`, by relative name, as Google's client reads it."""
        blobs = self.google_bucket().list_blobs(prefix=f"{prefix}/")
        return {b.name[len(prefix) + 1 :]: b.download_as_bytes(checksum="crc32c") for b in blobs}


class FakeBucket(Bucket):
    def __init__(self, endpoint):
        super().__init__(endpoint)
        self._bucket = self.google_bucket()
        self._bucket.create()

    def put(self, name, data, encoding=None):
        blob = self._bucket.blob(name)
        blob.content_encoding = encoding
        blob.upload_from_string(data, content_type="application/octet-stream")

    def delete(self, name):
        self._bucket.delete_blob(name)


class StrictBucket(Bucket):
    def __init__(self, server):
        super().__init__(server.url)
        self.server = server
        self.blobs = server.buckets[self.name] = {}

    def put(self, name, data, **options):
        self.server.put(self.name, name, data, **options)

    def delete(self, name):
        del self.blobs[name]


def wait_until_listening(process, port):
    for _ in range(1500):
        assert process.poll() is None, "fake-gcs-server exited"
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.02)
    pytest.fail("fake-gcs-server did not start")


@pytest.fixture(scope="session")
def fake_gcs_endpoint():
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    flags = f"-scheme http -host 127.0.0.1 -port {port} -backend memory -log-level error"
    with subprocess.Popen([PROGRAM.with_name("fake-gcs-server"), *flags.split()]) as process:
        try:
            wait_until_listening(process, port)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


@pytest.fixture
def fake_gcs(fake_gcs_endpoint, monkeypatch):
    """A bucket on fake-gcs-server."""
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", fake_gcs_endpoint)
    return FakeBucket(fake_gcs_endpoint)


@pytest.fixture
def strict_gcs(monkeypatch):
    """A bucket on a server of its own, `.server`, which the test may slow down or break."""
    with StrictGcs() as server:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", server.url)
        monkeypatch.setenv("SHARDLINE_GCS_RETRY_SECONDS", "0.002")
        yield StrictBucket(server)
    assert not server.violations


@pytest.fixture(params=["fake_gcs", "strict_gcs"])
def bucket(request):
    """Runs a test on each server."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def storage(tmp_path):
    driver = Driver(tmp_path)
    yield driver
    driver.close()
