"""The commands as Python functions: in a thread, twice in a process, and in a notebook."""

import datetime
import json
import os
import re
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import shardline
from support import ROOT, cli_json, write
from trainer import COLOURS, Child, checkpoint, colour_dataset, noisy, smooth, tinted

TINY = {"size": 8, "batch_size": 4, "epochs": 3}  # Six steps an epoch.
SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return colour_dataset(tmp_path_factory.mktemp("data"), train=7, validation=2)


@pytest.fixture(scope="module")
def trained(dataset, tmp_path_factory):
    output = tmp_path_factory.mktemp("trained")
    return output, shardline.train(dataset, output, model=noisy, **TINY)


@pytest.mark.parametrize("command", ["verify", "inspect", "audit", "advise"])
def test_a_function_returns_what_json_prints(dataset, command):
    assert getattr(shardline, command)(dataset) == cli_json(command, dataset)


def test_findings_are_results_unless_they_were_to_fail(dataset, tmp_path):
    copy = shutil.copytree(dataset.parent, tmp_path / "copy")
    next((copy / "dataset").glob("*.tfrecord")).write_bytes(b"")
    assert shardline.verify(copy / "dataset", progress=False)["ok"] is False

    shutil.copy(copy / "images/train/red/0.jpg", copy / "images/validation/red/copy.jpg")
    shardline.pack(copy / "images", tmp_path / "leaky")
    shardline.audit(tmp_path / "leaky", html=tmp_path / "audit.html")
    assert (tmp_path / "audit.html").exists()
    with pytest.raises(shardline.ShardlineError, match="--fail-on leaks"):
        shardline.audit(tmp_path / "leaky", fail_on=["leaks"])


def test_values_may_be_numpys_or_pythons_own():
    job = shardline.train(
        "ds",
        "out",
        epochs=np.int64(3),
        mixup=np.float32(0.5),
        no_flip=np.True_,
        restart=1,
        size=None,
        checkpoint_every=datetime.timedelta(minutes=2),
        dry_run=True,
    )["request"]
    assert job["given"] == {"epochs": 3, "mixup": 0.5, "no_flip": True}
    assert job["runtime"].items() > {"restart": True, "checkpoint_every": 120}.items()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: shardline.pack(["a", [], []], "ds"), "at most one table"),
        (lambda: shardline.pack([object()], "ds"), "row 1 is a object"),
        (lambda: shardline.pack(None, "ds"), "pack needs SOURCE"),
        (lambda: shardline.pack("in\0other", "ds"), "NUL"),
        (lambda: shardline.train("ds", "out", epoch=3), r"Did you mean epochs\?"),
        (lambda: shardline.train("ds", "out", epochs=2.5), "--epochs 2.5: expected a whole"),
        (lambda: shardline.train("ds", "out", mixup=float("nan")), "--mixup nan"),
        (lambda: shardline.train("ds", "out", callbacks=["wandb"]), "callbacks must be functions"),
        (lambda: shardline.train("ds", "out", model=smooth(3, 8)), "not a model"),
        (lambda: shardline.predict("out", []), "predict needs IMAGE"),
        (lambda: shardline.submit("gs://b/ds", "gs://b/out"), "needs --accelerator"),
    ],
)
def test_wrong_arguments_are_wrong_usage(call, words):
    with pytest.raises(shardline.UsageError, match=words):
        call()


def test_submit_takes_only_code_that_it_can_ship():
    def submit(**arguments):
        place = {"project": "demo", "region": "us-central1", "accelerator": "t4", "image": "i"}
        return shardline.submit("gs://b/ds", "gs://b/out", dry_run=True, **place, **arguments)

    job = submit(model=smooth, label={"team": "maps"})["job"]
    assert job["labels"]["team"] == "maps"
    assert "trainer:smooth" in job["jobSpec"]["workerPoolSpecs"][0]["containerSpec"]["args"][-1]
    with pytest.raises(shardline.UsageError, match="Vertex AI cannot import"):
        submit(model=lambda classes, size: None)


def test_training_again_in_a_thread_gives_the_same_run(dataset, trained, tmp_path):
    figures = []
    with ThreadPoolExecutor() as pool:
        arguments = {"model": noisy, "callbacks": [figures.append], **TINY}
        result = pool.submit(shardline.train, dataset, tmp_path, **arguments).result()
    np.testing.assert_equal(checkpoint(tmp_path), checkpoint(trained[0]))
    assert result["metrics"] == trained[1]["metrics"]
    assert len(figures) == 3
    assert all(f.items() > row.items() for f, row in zip(figures, result["history"], strict=True))
    json.dumps(result)


def test_evaluate_predict_and_load_agree(dataset, trained):
    output, result = trained
    accuracy = result["metrics"]["validation"]["accuracy"]
    assert shardline.evaluate(output, dataset)["validation"]["accuracy"] == accuracy
    photos = (dataset.parent / "images/validation").glob("*/*.jpg")
    rows = shardline.predict(output, photos, top=1)["predictions"]
    assert np.mean([f"/{row['class']}/" in row["path"] for row in rows]) == accuracy
    (batch,) = shardline.open(dataset).batches("validation", 6, 8)
    logits = shardline.load(output).predict(batch.images, verbose=0)
    assert np.mean(logits.argmax(axis=1) == batch.labels) == accuracy


def test_a_failing_callback_loses_nothing(dataset, trained, tmp_path):
    def fail(figures):
        raise ConnectionError("the dashboard is down")

    with pytest.raises(ConnectionError):
        shardline.train(dataset, tmp_path, model=noisy, callbacks=[fail], **TINY)
    assert checkpoint(tmp_path)["state/step"] == 6
    shardline.train(dataset, tmp_path, model=noisy, **TINY)
    np.testing.assert_equal(checkpoint(tmp_path), checkpoint(trained[0]))


def signalled(dataset, output):
    """What the caller sees of Ctrl-C, and then of a SIGTERM that it handles itself."""

    def train(number):
        callbacks = [lambda figures: os.kill(os.getpid(), number)]
        shardline.train(dataset, output, model=noisy, callbacks=callbacks, **TINY)

    heard = []
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: heard.append(int(checkpoint(output)["state/step"])))
    before = [signal.getsignal(number) for number in SIGNALS], dict(os.environ)
    with pytest.raises(KeyboardInterrupt):
        train(signal.SIGINT)
    with pytest.raises(shardline.ShardlineError, match="saved at step 12"):
        train(signal.SIGTERM)
    assert ([signal.getsignal(number) for number in SIGNALS], dict(os.environ)) == before
    assert signal.set_wakeup_fd(-1) == -1
    return heard


def test_signals_reach_the_caller_once_the_run_is_saved(dataset, tmp_path):
    assert Child(signalled, dataset, tmp_path).result() == [12]


def test_beam_runs_apart_from_the_caller(dataset, tmp_path):
    flags = ["--direct_running_mode=in_memory", "--direct_num_workers=1"]
    write(tmp_path / "notes.txt", b"mine")
    stderr = sys.stderr
    with pytest.raises(shardline.ShardlineError, match="is not empty"):
        shardline.pack(dataset.parent / "images", tmp_path, runner="beam", beam_flags=flags)
    assert sys.stderr is stderr


QUICKER = {
    "callbacks=[print]": "callbacks=[print], epochs=2, size=8",
    "epochs=5": "epochs=1, size=8",
}
NOTEBOOK_START = """
import os, signal, keras
handler = signal.getsignal(signal.SIGINT)
"""
NOTEBOOK_END = """
def build(num_classes, size):
    layers = [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(num_classes)]
    return keras.Sequential([keras.Input((size, size, 3)), *layers])

def press_stop(figures):
    os.kill(os.getpid(), signal.SIGINT)

try:
    shardline.train("dataset/", "own/", model=build, size=8, epochs=3, callbacks=[press_stop])
except KeyboardInterrupt:
    print("interrupted")
print("epochs:", len(shardline.train("dataset/", "own/", model=build, size=8, epochs=3)["history"]))
print("same handler:", signal.getsignal(signal.SIGINT) is handler)
"""


@pytest.mark.parametrize(
    "model", ["small", pytest.param("hf://timm/resnet18.a1_in1k", marks=pytest.mark.slow)]
)
def test_the_readme_runs_in_a_jupyter_kernel(tmp_path, fake_gcs, monkeypatch, model):
    import nbclient
    import nbformat

    from cloud_support import leave_model
    from vertex_service import VertexService

    for name, colour in COLOURS.items():
        for i in range(12):
            write(tmp_path / f"photos/{name}/{i}.jpg", tinted([len(name), i], colour))
    rows = [f"{path.relative_to(tmp_path)},{path.parent.name}" for path in tmp_path.glob("*/*/*")]
    write(tmp_path / "labels.csv", "\n".join(["path,label", *rows]).encode())
    write(tmp_path / "new-photo.jpg", tinted(99, COLOURS["red"]))
    fake_gcs.upload(tmp_path / "photos", "raw")

    readme = "".join(
        re.findall(r"^```python\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)
    )
    for example, here in {
        "hf://timm/resnet18.a1_in1k": model,
        **(QUICKER if model == "small" else {}),
        "gs://photos": fake_gcs.url,
        'project="P", region="R"': 'project="demo", region="us-central1", runner="local", '
        'accelerator="cpu", image="trainer", yes=True',
    }.items():
        assert example in readme
        readme = readme.replace(example, here)
    cells = [NOTEBOOK_START, *readme.split("\n\n"), NOTEBOOK_END]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    with VertexService(tmp_path) as service:
        monkeypatch.setenv("SHARDLINE_VERTEX_ENDPOINT", service.url)
        monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
        monkeypatch.delenv("PYTEST_CURRENT_TEST")  # With it, the engine's stderr is not shown.
        service.on_poll = lambda: leave_model(fake_gcs, service)
        nbclient.execute(notebook, cwd=tmp_path, timeout=600)
        assert len(service.jobs) == 1

    shown = json.dumps([cell.outputs for cell in notebook.cells])
    for words in ("'validation/accuracy'", "Epoch 1/", "'path': 'new-photo.jpg'", "interrupted"):
        assert words in shown
    assert "Packing: 36" in shown
    assert "epochs: 3" in shown
    assert "same handler: True" in shown
    assert (tmp_path / "audit.html").exists()
