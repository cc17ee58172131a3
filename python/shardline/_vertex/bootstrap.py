"""A container's first program: installs what the plan names, then becomes its command.

This text travels in the job, since nothing of Shardline is installed yet.
"""

import base64
import importlib
import json
import os
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path
from typing import Any
from urllib.parse import urlencode
from urllib.request import Request, urlopen

EMULATOR = os.environ.get("STORAGE_EMULATOR_HOST")
HOST = os.environ.get("SHARDLINE_GCS_ENDPOINT") or "storage.googleapis.com"
ENDPOINT = EMULATOR or "https://" + HOST.removeprefix("https://").rstrip("/")
PAYER = os.environ.get("SHARDLINE_BILLING_PROJECT") or None


def pip_install(*arguments: str) -> None:
    command = [sys.executable, "-m", "pip", "install", "--no-cache-dir", "--no-compile"]
    command += ["--progress-bar=off", *arguments]
    ended = subprocess.run(command, stdout=sys.stderr, stderr=subprocess.PIPE, errors="replace")
    sys.stderr.write(ended.stderr)
    if ended.returncode:
        reasons = [line for line in ended.stderr.splitlines() if line.startswith("ERROR")]
        raise RuntimeError(
            f"pip could not install the job's requirements: {' '.join(reasons)[:1000]}. "
            "Without the internet, give --pip-index-url or --image"
        )
    importlib.invalidate_caches()


def download(folder: str) -> None:
    import google.cloud.storage

    name, _, prefix = folder.removeprefix("gs://").partition("/")
    options = {} if EMULATOR else {"api_endpoint": ENDPOINT}
    client = google.cloud.storage.Client(project=None, client_options=options)
    for blob in client.bucket(name, user_project=PAYER).list_blobs(prefix=f"{prefix}/"):
        blob.download_to_filename(blob.name.rpartition("/")[2])


def upload(path: str, text: str) -> None:
    """With the standard library alone, since it may be pip that has failed."""
    headers = {"Content-Type": "text/plain"}
    if not EMULATOR:
        host = os.environ.get("GCE_METADATA_HOST", "metadata.google.internal")
        url = f"http://{host}/computeMetadata/v1/instance/service-accounts/default/token"
        with urlopen(Request(url, headers={"Metadata-Flavor": "Google"}), timeout=30) as reply:
            headers["Authorization"] = "Bearer " + json.load(reply)["access_token"]
    bucket, _, name = path.removeprefix("gs://").partition("/")
    query = {"uploadType": "media", "name": name} | ({"userProject": PAYER} if PAYER else {})
    url = f"{ENDPOINT}/upload/storage/v1/b/{bucket}/o?{urlencode(query)}"
    urlopen(Request(url, text.encode(), headers), timeout=30).close()


def install(plan: dict[str, Any]) -> None:
    os.chdir(tempfile.mkdtemp(prefix="shardline-"))
    if plan["pins"]:
        pip_install(*plan["pins"])
    if plan["staging"]:
        download(plan["staging"])
    wanted = [str(wheel) for wheel in Path.cwd().glob("*.whl")]
    if Path("requirements.txt").exists():
        wanted += ["--requirement", "requirements.txt"]
    if wanted:
        pip_install(*plan["pins"], *wanted)  # With the pins again, so that none is undone.
    for archive in Path.cwd().glob("*.zip"):
        with zipfile.ZipFile(archive) as files:
            files.extractall(archive.stem)
        paths = [str(archive.with_suffix("")), os.environ.get("PYTHONPATH")]
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))


def main(plan_text: str) -> None:
    plan = json.loads(plan_text if plan_text.startswith("{") else base64.b64decode(plan_text))
    os.environ["SHARDLINE_STARTED"] = str(time.time())  # A time limit counts from here.
    try:
        install(plan)
    except Exception as error:  # Vertex AI would report only the exit status.
        print(f"error: {error}", file=sys.stderr)
        if plan.get("failure"):
            upload(plan["failure"], f"it could not start: {error}")
        sys.exit(1)
    os.execv(sys.executable, [sys.executable, *plan["run"]])


if __name__ == "__main__":
    main(sys.argv[1])
