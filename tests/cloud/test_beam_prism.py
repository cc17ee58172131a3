"""Prism, a portable runner, and the wheel. Building them is slow: `scripts/test -m slow`."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import zipfile
from importlib.metadata import version

import pytest

import shardline
from beam_support import (
    PACK,
    PACK_FLAGS,
    lines_of,
    messy_photos,
    wait_for,
    without_network,
    workers_of,
)
from shardline.wheel import for_workers
from support import PROGRAM, ROOT, class_folders, files_of

pytestmark = pytest.mark.slow

# Prism and the worker pool listen on every interface, so they run where there is only loopback.
WITH_WORKER_POOL = """
env -i -C / PATH="$CLEAN/bin" python -m apache_beam.runners.worker.worker_pool_main \
  --service_port=50000 >/dev/null 2>&1 &
until (: </dev/tcp/127.0.0.1/50000) 2>/dev/null; do kill -0 $! || exit; sleep 0.2; done
exec "$@" --environment_type=EXTERNAL --environment_config=localhost:50000
"""


@pytest.fixture(scope="module")
def prism():
    package = f"github.com/apache/beam/sdks/v2/go/cmd/prism@v{version('apache-beam')}"
    subprocess.run([ROOT / "scripts/support/go-tool", package], check=True)
    return ["--runner=PrismRunner", f"--prism_location={PROGRAM.with_name('prism')}"]


@pytest.fixture(scope="module")
def isolated():
    return without_network() or pytest.skip("needs permission to make a network namespace")


@pytest.fixture(scope="module")
def wheel():
    return ROOT / subprocess.check_output([ROOT / "scripts" / "wheel"], text=True).strip()


@pytest.fixture(scope="module")
def clean(wheel, tmp_path_factory):
    """An environment with only Beam and the wheel."""
    folder = tmp_path_factory.mktemp("clean")
    uv = PROGRAM.with_name("uv")
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, folder], check=True)
    packages = [f"apache-beam=={version('apache-beam')}", wheel]
    subprocess.run([uv, "pip", "install", "--quiet", "--python", folder, *packages], check=True)
    return folder


@pytest.fixture
def on_clean_workers(prism, isolated, clean, tmp_path):
    @contextlib.contextmanager
    def start(*arguments):
        pack = [PROGRAM, "pack", *arguments, "--runner", "beam", "--", *prism]
        with (tmp_path / "stderr").open("w") as errors:
            process = subprocess.Popen(
                [*isolated, "bash", "-c", WITH_WORKER_POOL, "bash", *pack],
                env=os.environ | {"CLEAN": str(clean)},
                stderr=errors,
                start_new_session=True,
            )
        try:
            yield process
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            print((tmp_path / "stderr").read_text())

    return start


def test_prism_gives_the_bytes_of_a_local_pack(prism, isolated, tmp_path):
    photos = messy_photos(tmp_path / "photos")
    local = shardline.pack(photos, tmp_path / "local", **PACK, progress=False)
    pack = [PROGRAM, "pack", photos, tmp_path / "ds", "--json", *PACK_FLAGS, "--runner", "beam"]
    printed = subprocess.check_output([*isolated, *pack, "--", *prism], timeout=300)
    assert json.loads(printed) == local | {"dataset": str(tmp_path / "ds")}
    assert files_of(tmp_path / "ds") == files_of(tmp_path / "local")


def test_a_failed_write_is_one_line(prism, isolated, tmp_path):
    photos = class_folders(tmp_path / "photos", {"cats": 30, "dogs": 30}, (2400, 1800))
    pack = [PROGRAM, "pack", photos, tmp_path / "ds", "--runner", "beam", "--", *prism]
    small_files = ["prlimit", "--fsize=2000000"]
    process = subprocess.run([*isolated, *small_files, *pack], capture_output=True, text=True)
    assert process.returncode == 1
    (line,) = lines_of(process.stderr)[1:]
    assert "File too large" in line


def test_clean_workers_pack_and_killing_one_loses_nothing(on_clean_workers, tmp_path):
    photos = class_folders(tmp_path / "photos", {"cats": 100, "dogs": 100}, (800, 600))
    options = {"shards": 20, "resize": 400, "format": "png"}
    shardline.pack(photos, tmp_path / "local", **options, progress=False)
    dataset = tmp_path / "ds"
    arguments = [photos, dataset, *(f"--{name}={value}" for name, value in options.items())]

    def finished():
        return {path: path.stat().st_mtime_ns for path in dataset.glob("sources/*.receipt.json")}

    with on_clean_workers(*arguments) as process:
        kept = wait_for(finished, process)
        (worker,) = workers_of(process)
        os.kill(worker, signal.SIGKILL)
        assert process.wait(120) == 1
    assert not (dataset / "manifest.json").exists()

    with on_clean_workers(*arguments) as process:
        assert process.wait(300) == 0
    assert files_of(dataset) == files_of(tmp_path / "local")
    assert kept.items() <= finished().items()


def test_a_checkout_ships_itself_to_dataflow_unasked(wheel, isolated):
    cloud = ["--runner", "dataflow", "--project", "my-project", "--region", "us-central1"]
    pack = [PROGRAM, "pack", "gs://photos/raw", "gs://photos/ds", *cloud, "--dry-run", "--json"]
    assert json.loads(subprocess.check_output([*isolated, *pack]))["wheel"] == wheel.name


def test_the_wheel_needs_only_the_libraries_that_every_linux_has(wheel, clean):
    for_workers(wheel, 36, os.uname().machine)
    (package,) = clean.glob("lib/*/site-packages/shardline")
    for binary in [*package.glob("_native*.so"), package / "bin" / "shardline"]:
        found = subprocess.check_output(["ldd", binary], text=True).splitlines()
        system = {line.split(".")[0].strip() for line in found if "=> /lib" in line}
        assert "libc" in system
        assert system <= {"libc", "libm", "libstdc++", "libgcc_s", "libz", "libresolv"}
    subprocess.run([clean / "bin" / "shardline", "--version"], check=True)


def test_an_installed_wheel_zips_itself_up_again(wheel, clean, tmp_path):
    uv = PROGRAM.with_name("uv")
    tools = tmp_path / "tools"
    subprocess.run(
        [uv, "pip", "install", "-q", "--python", clean, "--target", tools, "wheel"], check=True
    )
    script = "import pathlib, shardline.wheel as wheel; wheel.build(pathlib.Path())"
    python = clean / "bin" / "python"
    subprocess.run([python, "-c", script], cwd=tmp_path, env={"PYTHONPATH": tools}, check=True)

    def contents(path):
        files = [file for file in zipfile.ZipFile(path).infolist() if not file.is_dir()]
        return {file.filename: file.CRC for file in files if ".dist-info/" not in file.filename}

    assert contents(tmp_path / wheel.name) == contents(wheel)
