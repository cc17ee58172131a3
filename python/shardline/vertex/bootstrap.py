"""A container's first program: installs what the plan names, then becomes its command.

This text travels in the job, since nothing of Shardline is installed yet.
"""

import importlib
import json
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path


def pip_install(*arguments: str) -> None:
    command = [sys.executable, "-m", "pip", "install", "--no-cache-dir", "--no-compile"]
    if subprocess.run([*command, "--progress-bar=off", *arguments], stdout=sys.stderr).returncode:
        sys.exit("error: pip could not install the job's requirements. Its reasons are above")
    importlib.invalidate_caches()


def download(folder: str) -> None:
    import google.cloud.storage

    bucket, _, prefix = folder.removeprefix("gs://").partition("/")
    for blob in google.cloud.storage.Client(project=None).list_blobs(bucket, prefix=f"{prefix}/"):
        blob.download_to_filename(blob.name.rpartition("/")[2])


def main(plan_text: str) -> None:
    plan = json.loads(plan_text)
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
    os.execv(sys.executable, [sys.executable, *plan["run"]])


if __name__ == "__main__":
    main(sys.argv[1])
