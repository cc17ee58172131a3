"""What the Beam tests share."""

import os
import re
import shutil
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pytest

import shardline
from support import class_folders, encode, picture, write

PYTHON_TAG = f"cp3{sys.version_info.minor}"
PACK = {"shards": 4, "resize": 32}
PACK_FLAGS = [f"--{name}={value}" for name, value in PACK.items()]


def messy_photos(root):
    """43 images to pack, 2 to reject and 1 to ignore. The test split has an empty shard."""
    class_folders(root, {"cats": 22, "dogs": 20})
    write(root / "café 100%" / "a b.png", encode(picture(1), "PNG"))
    write(root / "cats" / "empty.jpg", b"")
    write(root / "dogs" / "page.jpg", b"<html>Not found</html>")
    write(root / "dogs" / "Thumbs.db", b"litter")
    return root


def wheel_named(folder, tags=f"{PYTHON_TAG}-{PYTHON_TAG}-manylinux_2_34_x86_64", version=None):
    """A file that passes for our wheel, where nothing installs it."""
    path = folder / f"shardline-{version or shardline.__version__}-{tags}.whl"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("shardline/_native.so", b"")
    return path


def without_network():
    """A command prefix that leaves a process only a loopback interface of its own.

    Empty where the system forbids namespaces, as Ubuntu does for ordinary users.
    """
    script = 'ip link set lo up && exec "$@"'
    prefix = ["unshare", "--map-root-user", "--net", "sh", "-c", script, "sh"]
    usable = shutil.which("unshare") and not subprocess.run([*prefix, "true"]).returncode
    return prefix if usable else []


def wait_for(condition, process):
    deadline = time.monotonic() + 300
    while not (value := condition()):
        if process.poll() is not None or time.monotonic() > deadline:
            pytest.fail(f"gave up waiting; the exit status is {process.poll()}")
        time.sleep(0.01)
    return value


def workers_of(process):
    """The ids of the Beam worker processes in the session that `process` leads."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            command = (entry / "cmdline").read_bytes().split(b"\0")
            ours = os.getsid(int(entry.name)) == process.pid
        except OSError:
            continue
        if ours and b"python" in command[0] and b"sdk_worker" in b"".join(command[1:3]):
            found.append(int(entry.name))
    return found


def lines_of(stderr):
    """Without those on progress, of which a slow machine prints more."""
    return [
        line for line in stderr.splitlines() if not re.match(r"Packing: .*(so far|shards \()", line)
    ]
