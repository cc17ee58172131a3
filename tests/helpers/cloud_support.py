"""What the tests against the stand-in for Google Cloud share.

Loading Google's SDKs takes seconds, so most run the program's Python half in this process.
"""

import contextlib
import io
import json
import os
import subprocess
from pathlib import Path
from typing import NamedTuple

from PIL import Image

import shardline
from shardline import job
from support import encode, handed_over, write

NATIVE = Path(shardline.__file__).parent / "bin" / "shardline"
PLACE = ("--project", "demo", "--region", "us-central1")
TINY = ("--size", 8, "--batch-size", 8, "--epochs", 1)
INSTALLED = ("--accelerator", "cpu", "--image", "trainer")  # This environment is the image.
COLOURS = {"red": (200, 30, 30), "blue": (30, 30, 200), "green": (30, 200, 30)}
OWN_MODEL = """
import keras

def build(classes, size):
    layers = [keras.layers.Rescaling(1 / 64, -2), keras.layers.GlobalAveragePooling2D()]
    head = keras.layers.Dense(classes, kernel_initializer="zeros")
    return keras.Sequential([keras.Input((size, size, 3)), *layers, head])
"""


class Ended(NamedTuple):
    json: dict
    stderr: str


def shardline_here(command, *arguments, status=0):
    words = [NATIVE, command, "--json", *map(str, arguments)]
    echo = os.environ | {"SHARDLINE_PYTHON": "echo"}
    native = subprocess.run(words, env=echo, capture_output=True, text=True)
    out, err = io.StringIO(), io.StringIO()
    if returned := native.returncode:
        out.write(native.stdout)
    else:
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            returned = job.main([handed_over(native.stdout)])
    assert status in (returned, None), native.stderr + err.getvalue()
    return Ended(json.loads(out.getvalue() or "{}"), native.stderr + err.getvalue())


def dry_run(*flags, status=0):
    paths = ("gs://photos/ds", "gs://photos/out")
    return shardline_here("submit", *paths, *PLACE, "--dry-run", *flags, status=status).json


def swatch(name, i=0):
    return encode(Image.new("RGB", (16, 12), tuple(value + i for value in COLOURS[name])))


def add_class(bucket, name):
    for i in range(24):
        bucket.put(f"raw/{name}/{i}.jpg", swatch(name, i))


def leave_model(bucket, service, folder="out", refusal=""):
    """Ends the latest job as a trainer would."""
    metrics = {"test": {"count": 4, "accuracy": 1.0, "top5": 1.0, "loss": 0.1, "per_class": {}}}
    started = service.jobs[-1]["jobSpec"]["workerPoolSpecs"][0]["containerSpec"]["args"][-1]
    handed = json.loads(started)
    plan = (json.loads(handed["run"][-1]) if "run" in handed else handed)["plan"]
    bucket.put(f"{folder}/options.json", json.dumps(plan["options"]).encode())
    bucket.put(f"{folder}/model/assets.extra/shardline.json", b'{"classes": []}')
    if plan["in_series"]:
        decision = {"accepted": not refusal, "refusal": refusal}
        bucket.put(f"{folder}/decision.json", json.dumps(decision).encode())
        bucket.put(f"{folder}/.undecided", b"")
    bucket.put(f"{folder}/model/saved_model.pb", b"graph")
    bucket.put(f"{folder}/metrics.json", json.dumps(metrics).encode())
    if ".superseded" in bucket.files(folder):
        bucket.delete(f"{folder}/.superseded")
    service.end("SUCCEEDED")


def classify(bucket, folder, names, scratch):
    import tensorflow as tf

    for name, data in bucket.files(f"{folder}/model").items():
        write(scratch / folder / name, data)
    model = tf.saved_model.load(str(scratch / folder))
    found = model.serve([swatch(name) for name in names])["class_name"]
    return [name.decode() for name in found.numpy()]
