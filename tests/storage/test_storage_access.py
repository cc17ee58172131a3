"""Credentials, permissions and billing, with stand-in helpers and an HTTPS server on loopback."""

import ssl
import subprocess
import sys
import time

import pytest

from buckets import StrictBucket
from storage_driver import StorageError
from strict_gcs import StrictGcs
from support import class_folders, cli, write

# Just enough of google-auth for the helper script, steered by the variable FAKE_AUTH.
FAKE_GOOGLE_AUTH = {
    "__init__.py": """
import datetime, os, pathlib, time
from . import exceptions

class Credentials:
    def refresh(self, request):
        with pathlib.Path(os.environ["FAKE_AUTH_LOG"]).open("a") as log:
            log.write("x")
            self.token = f"secret-{log.tell()}"
        if os.environ["FAKE_AUTH"] == "revoked":
            raise exceptions.GoogleAuthError("invalid_grant")
        if os.environ["FAKE_AUTH"] == "flaky" and self.token == "secret-1":
            raise exceptions.TransportError("no route")
        if os.environ["FAKE_AUTH"] == "slow" and self.token == "secret-1":
            time.sleep(600)
        seconds = 1 if os.environ["FAKE_AUTH"] == "brief" else 3600
        now = datetime.datetime.now(datetime.timezone.utc).replace(tzinfo=None)
        self.expiry = now + datetime.timedelta(seconds=seconds)

def default(scopes):
    if os.environ["FAKE_AUTH"] == "none":
        raise exceptions.DefaultCredentialsError("nothing is set up")
    return Credentials(), None
""",
    "exceptions.py": """
class GoogleAuthError(Exception): pass
class DefaultCredentialsError(GoogleAuthError): pass
class TransportError(GoogleAuthError): pass
""",
    "transport/requests.py": "class Request: pass",
}


def script(path, text):
    write(path, f"#!/bin/sh\n{text}\n".encode()).chmod(0o755)
    return str(path)


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    file = tmp_path_factory.mktemp("tls") / "server.pem"
    command = (
        "openssl req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 "
        "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    )
    key = file.with_suffix(".key")
    subprocess.run(
        [*command.split(), "-out", file, "-keyout", key], check=True, capture_output=True
    )
    return file


@pytest.fixture
def tokens_made(tmp_path, monkeypatch):
    """Puts the stand-in in google-auth's place, hides gcloud, and counts the tokens made."""
    for name, text in FAKE_GOOGLE_AUTH.items():
        write(tmp_path / "lib/google/auth" / name, text.encode())
    log = write(tmp_path / "log", b"")
    # -S hides the real google-auth.
    python = script(tmp_path / "python", f'PYTHONPATH={tmp_path}/lib exec {sys.executable} -S "$@"')
    monkeypatch.setenv("SHARDLINE_PYTHON", python)
    monkeypatch.setenv("FAKE_AUTH", "sound")
    monkeypatch.setenv("FAKE_AUTH_LOG", str(log))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    return lambda: len(log.read_bytes())


@pytest.fixture
def private(certificate, tokens_made, monkeypatch):
    """A bucket behind HTTPS that holds `a`, and accepts the first token."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, certificate.with_suffix(".key"))
    with StrictGcs(tls=tls) as server:
        server.tokens = {"secret-1"}
        monkeypatch.setenv("SHARDLINE_GCS_ENDPOINT", server.url)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("STORAGE_EMULATOR_HOST")
        bucket = StrictBucket(server)
        bucket.put("a", b"content")
        yield bucket


def test_one_token_serves_the_whole_process(private, storage, tokens_made):
    assert storage.read_all([{"path": private / "a"}] * 20) == [b"content"] * 20
    storage.call("reopen")
    storage.write(private / "b", b"more")
    assert tokens_made() == 1


def test_a_token_is_replaced_before_it_expires(private, storage, monkeypatch):
    monkeypatch.setenv("FAKE_AUTH", "brief")
    private.server.tokens.add("secret-2")
    storage.stat(private / "a")
    time.sleep(0.6)
    storage.stat(private / "a")
    sent = [request.headers["authorization"] for request in private.server.requests]
    assert sent == ["Bearer secret-1", "Bearer secret-2"]


def test_many_401s_cost_one_new_token(private, storage, tokens_made):
    storage.stat(private / "a")
    private.server.tokens = {"secret-2"}
    assert storage.read_all([{"path": private / "a"}] * 20) == [b"content"] * 20
    assert tokens_made() == 2


def test_a_lasting_401_says_how_to_sign_in(private, storage):
    private.server.tokens = set()
    with pytest.raises(StorageError, match=r"401.*gcloud auth application-default") as failure:
        storage.read(private / "a")
    assert "secret" not in str(failure.value)


def test_a_helper_that_cannot_reach_the_network_is_asked_again(private, storage, monkeypatch):
    monkeypatch.setenv("FAKE_AUTH", "flaky")
    private.server.tokens = {"secret-2"}
    assert storage.read(private / "a") == b"content"


@pytest.fixture
def private_dataset(private, tmp_path):
    cli("pack", class_folders(tmp_path / "in", {"a": 2}), tmp_path / "ds", "--split=train=1")
    private.server.tokens = {f"secret-{number}" for number in range(9)}
    return private.upload(tmp_path / "ds", "ds")


def test_credentials_that_vanish_for_a_time_are_an_outage(private_dataset, monkeypatch):
    monkeypatch.setenv("FAKE_AUTH", "brief")
    monkeypatch.setenv("SHARDLINE_GCS_RETRY_SECONDS", "0.001")
    monkeypatch.delenv("GOOGLE_APPLICATION_CREDENTIALS")
    code = """
import os, sys, threading, time, shardline
dataset = shardline.open(sys.argv[1])
os.environ["FAKE_AUTH"] = "none"
time.sleep(1)
threading.Timer(1.5, os.putenv, ("FAKE_AUTH", "sound")).start()
assert next(dataset.batches("train", 2, 8)).mask.all()
"""
    ran = subprocess.run([sys.executable, "-c", code, private_dataset], capture_output=True)
    assert ran.returncode == 0, ran.stderr
    assert b"storage is unavailable: cannot renew the access token" in ran.stderr


def test_a_child_forked_during_a_refresh_asks_for_itself(private_dataset, monkeypatch):
    monkeypatch.setenv("FAKE_AUTH", "slow")
    code = """
import os, signal, sys, threading, time, shardline
threading.Thread(target=shardline.open, args=sys.argv[1:], daemon=True).start()
while not os.path.getsize(os.environ["FAKE_AUTH_LOG"]):
    time.sleep(0.01)
if child := os.fork():
    sys.exit(os.waitpid(child, 0)[1] != 0)
signal.alarm(30)
print(shardline.open(sys.argv[1]).classes)
"""
    assert subprocess.check_output([sys.executable, "-c", code, private_dataset]) == b"['a']\n"


def test_gcloud_stands_in_only_for_absent_credentials(private, storage, tmp_path, monkeypatch):
    script(tmp_path / "bin/gcloud", '[ "$1 $2" = "auth print-access-token" ] && echo secret-1')
    monkeypatch.setenv("FAKE_AUTH", "revoked")
    with pytest.raises(StorageError, match=r"^environment: .*invalid_grant"):
        storage.read(private / "a")
    storage.close()
    monkeypatch.setenv("SHARDLINE_PYTHON", str(tmp_path / "no-python"))
    assert storage.read(private / "a") == b"content"


def test_pythons_folders_need_no_more_than_gcloud(private, tmp_path, monkeypatch):
    script(tmp_path / "bin/gcloud", "echo secret-1")
    monkeypatch.setenv("FAKE_AUTH", "none")
    monkeypatch.delenv("GOOGLE_APPLICATION_CREDENTIALS")  # The stand-in for google-auth is asked.
    code = (
        "import sys; from shardline._storage import folders, lock\n"
        "with lock.lock_output(folder := folders.open_folder(sys.argv[1])):\n"
        "    folder.copy_to(folder / 'out', ['a'])"
    )
    subprocess.run([sys.executable, "-c", code, private.url], check=True)
    assert private.blobs["out/a"].data == b"content"


def test_without_credentials_only_a_public_bucket_opens(private, storage, monkeypatch):
    monkeypatch.setenv("FAKE_AUTH", "none")
    monkeypatch.delenv("GOOGLE_APPLICATION_CREDENTIALS")
    with pytest.raises(StorageError, match=r"401.*No credentials.*nothing is set up.*gcloud: "):
        storage.read(private / "a")
    private.server.tokens = None
    assert storage.read(private / "a") == b"content"


def test_the_real_google_auth_explains_a_missing_key_file(private, storage, tmp_path, monkeypatch):
    monkeypatch.setenv("SHARDLINE_PYTHON", sys.executable)
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "key.json"))
    with pytest.raises(StorageError, match=r"^environment: .*key.json was not found"):
        storage.read(private / "a")


def test_odd_output_from_a_helper_is_neither_sent_nor_shown(private, storage, tmp_path):
    script(tmp_path / "python", r"printf 'secret\rX-Other:1 3600'")
    with pytest.raises(StorageError, match="other than an access token") as failure:
        storage.read(private / "a")
    assert "secret" not in str(failure.value)
    assert not private.server.requests


def test_closing_does_not_wait_for_a_helper(private, storage, tmp_path):
    started = tmp_path / "started"
    script(tmp_path / "python", f": >{started}; exec /bin/sleep 600")
    storage.call("start_reads", reads=[{"path": private / "a"}])
    while not started.exists():
        time.sleep(0.01)
    start = time.monotonic()
    storage.call("reopen")
    assert time.monotonic() - start < 50  # A helper is otherwise given a minute.
    with pytest.raises(StorageError, match=r"^cancelled: "):
        storage.call("finish_reads")


def test_an_untrusted_server_gets_no_token(private, storage, monkeypatch):
    for variable in ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"):
        monkeypatch.delenv(variable, raising=False)
    with pytest.raises(StorageError, match=r"^environment: .*certificate.*SSL_CERT_FILE"):
        storage.read(private / "a")
    assert not private.server.requests


def test_plain_http_gets_no_token(strict_gcs, storage, tokens_made, monkeypatch):
    storage.write(strict_gcs / "a", b"x")
    assert not any("authorization" in request.headers for request in strict_gcs.server.requests)
    storage.close()
    monkeypatch.setenv("SHARDLINE_GCS_ENDPOINT", strict_gcs.endpoint)
    monkeypatch.delenv("STORAGE_EMULATOR_HOST")
    with pytest.raises(StorageError, match=r"^usage: .*only over HTTPS"):
        storage.read(strict_gcs / "a")
    assert tokens_made() == 0


def test_a_403_names_the_role_to_grant(strict_gcs, storage):
    strict_gcs.server.forbidden = True
    with pytest.raises(StorageError, match=r"^permission: .*objects.list.*storage.objectViewer"):
        storage.list(strict_gcs / "")
    with pytest.raises(StorageError, match=r"^permission: .*objects.create.*storage.objectUser"):
        storage.write(strict_gcs / "a", b"x")
    assert len(strict_gcs.server.requests) == 2


def test_requester_pays(strict_gcs, storage, monkeypatch):
    strict_gcs.server.payer = "example.com:payer"
    with pytest.raises(StorageError, match="SHARDLINE_BILLING_PROJECT"):
        storage.list(strict_gcs / "")
    storage.close()
    monkeypatch.setenv("SHARDLINE_BILLING_PROJECT", "example.com:payer")
    storage.write(strict_gcs / "a", b"x")
    assert storage.read_all(storage.list(strict_gcs / "")) == [b"x"]
    storage.call("delete", path=strict_gcs / "a")
    assert storage.stat(strict_gcs / "a") is None
