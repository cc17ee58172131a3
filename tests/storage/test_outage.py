"""Reading rides out a bucket that is down."""

import concurrent.futures
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import tensorflow as tf

import shardline
from shardline._base.errors import UnavailableError
from support import class_folders


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    root = tmp_path_factory.mktemp("outage")
    shardline.pack(class_folders(root / "in", {"a": 9, "b": 9}), root / "ds", split="train=1")
    return root / "ds"


@pytest.fixture
def path(strict_gcs, local, monkeypatch):
    monkeypatch.setenv("SHARDLINE_GCS_RETRY_SECONDS", "0.001")  # So they take under a second.
    return strict_gcs.upload(local, "ds")


def images(dataset):
    return np.concatenate([batch.images for batch in dataset.batches("train", 4, 8, epochs=2)])


class Stderr:
    def __init__(self, capfd):
        self.capfd, self.text = capfd, ""

    def wait_for(self, words):
        deadline = time.monotonic() + 60
        while words not in self.text:
            assert time.monotonic() < deadline, self.text
            time.sleep(0.01)
            self.text += self.capfd.readouterr().err


@pytest.fixture
def stderr(capfd):
    return Stderr(capfd)


@pytest.mark.parametrize("fault", ["503", "reset", "refuse"])
def test_every_reader_goes_on_after_an_outage(path, local, strict_gcs, stderr, fault):
    dataset = shardline.open(path)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        with strict_gcs.server.outage(fault):
            loading = pool.submit(images, dataset)
            fetching = pool.submit(dataset.records, "train", [3])
            opening = pool.submit(shardline.open, path)
            stderr.wait_for("storage is unavailable")
            time.sleep(1.5)
        assert np.array_equal(loading.result(), images(shardline.open(local)))
        assert fetching.result() == shardline.open(local).records("train", [3])
        assert opening.result().fingerprint == dataset.fingerprint
    stderr.wait_for("Storage is available again")
    assert "Retrying for up to 15m" in stderr.text
    assert stderr.text.count("storage is unavailable") <= 3


def test_a_longer_outage_is_unavailable_even_through_a_pickle(path, strict_gcs, stderr):
    pickled = pickle.dumps(shardline.open(path, outage=1))
    code = "import pickle, sys; pickle.load(sys.stdin.buffer).records('train', [0])"
    with strict_gcs.server.outage("refuse"):
        with pytest.raises(UnavailableError, match="The outage has lasted"):
            images(pickle.loads(pickled))
        stderr.wait_for("still unavailable after")
        # To a new process, this endpoint has never answered.
        assert subprocess.run([sys.executable, "-c", code], input=pickled).returncode == 1
        stderr.wait_for("UnavailableError")


def test_an_outage_of_0_leaves_the_usual_retries(path, strict_gcs):
    dataset = shardline.open(path, outage=0)
    with (
        strict_gcs.server.outage(),
        pytest.raises(shardline.ShardlineError, match="tried 11 times"),
    ):
        images(dataset)


def test_an_endpoint_that_never_answered_is_no_outage(path, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(shardline.ShardlineError, match="cannot be reached"):
            shardline.open(path)


def test_a_reply_that_is_always_corrupt_is_no_outage(path, strict_gcs):
    strict_gcs.blobs["ds/manifest.json"].data += b" "
    with pytest.raises(shardline.ShardlineError, match=r"CRC32C \(tried 11 times"):
        shardline.open(path)


@pytest.mark.parametrize(
    "read",
    [
        pytest.param(lambda dataset: shardline.open(dataset.path), id="open"),
        pytest.param(lambda dataset: dataset.records("train", [0]), id="records"),
        pytest.param(images, id="batches"),
        pytest.param(lambda dataset: list(dataset.tf_dataset("train", 4, 8)), id="tf_dataset"),
    ],
)
def test_ctrl_c_ends_the_wait(path, strict_gcs, stderr, read):
    def press():
        stderr.wait_for("storage is unavailable")
        os.kill(os.getpid(), signal.SIGINT)

    dataset = shardline.open(path, outage=100)
    threading.Thread(target=press).start()
    # TensorFlow wraps an interrupt that comes with an error of its own.
    with strict_gcs.server.outage(), pytest.raises((KeyboardInterrupt, RuntimeError)) as raised:
        read(dataset)
    assert "KeyboardInterrupt" in raised.exconly()
    assert "still unavailable" not in stderr.text + stderr.capfd.readouterr().err


def test_closing_from_another_thread_ends_the_wait(path, strict_gcs, stderr):
    dataset = shardline.open(path, outage=100)
    with strict_gcs.server.outage(), concurrent.futures.ThreadPoolExecutor() as pool:
        batches = dataset.batches("train", 4, 8)
        taken = pool.submit(list, batches)
        stderr.wait_for("storage is unavailable")
        batches.close()
        assert taken.result() == []


def test_dropping_a_tf_iterator_ends_the_wait(path, strict_gcs, stderr):
    batches = shardline.open(path, outage=100).tf_dataset("train", 18, 8, epochs=None)
    iterator = iter(batches.prefetch(10_000))
    next(iterator)
    with strict_gcs.server.outage():
        stderr.wait_for("storage is unavailable")
        time.sleep(0.5)  # For the batches that were read ahead to run out.
        del iterator
    assert "still unavailable" not in stderr.capfd.readouterr().err


def test_the_tf_engine_waits_for_a_remote_dataset_to_come_back(local, stderr):
    def copy():
        for file in sorted(local.rglob("*.*"), key=lambda file: file.name == "manifest.json"):
            tf.io.write_file(f"ram://ds/{file.relative_to(local)}", file.read_bytes())

    def remote(outage):
        dataset = shardline.open(local, outage=outage)
        dataset.path = "ram://ds"  # TensorFlow's own, in place of a bucket.
        return dataset.tf_batches("train", 6, 8, engine="tf")

    copy()
    batches, brief = remote(900), remote(0.1)
    for file in ("manifest.json", "train-00000-of-00001.tfrecord"):
        tf.io.gfile.remove(f"ram://ds/{file}")
    with pytest.raises(tf.errors.OpError, match="is unavailable"):
        list(brief)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        loading = pool.submit(list, batches)
        stderr.wait_for("storage is unavailable")
        copy()
        assert sorted(np.concatenate([batch.ids for batch in loading.result()])) == list(range(18))
    stderr.wait_for("Storage is available again")
