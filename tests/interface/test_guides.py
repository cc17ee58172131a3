"""Follows each guide from top to bottom, as a reader would.

Blocks marked `sh` and `python` run for real. Those marked `shell` need Docker or Google Cloud.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

import shardline
from cloud_support import add_class, leave_model, shardline_here
from support import PROGRAM, ROOT, rejections, write
from trainer import COLOURS, tinted

QUICKER = {
    "--time-limit 20m": "--time-limit 20m --size 16 --epochs 1",
    "--model hf://timm/resnet18.a1_in1k --size 160": "--model small --size 32",
    "phone/ --teacher out/": "phone/ --teacher out/ --model small --size 32 --epochs 20",
    "tuned/ --epochs 5": "tuned/ --epochs 1 --size 16",
    "train clean/ clean-out/": "train clean/ clean-out/ --epochs 1 --size 16",
    "--deep": "--deep --model trainer:smooth --weights pretrained --size 16",
}


def blocks_of(guide):
    text = (ROOT / f"docs/guides/{guide}.md").read_text()
    return re.findall(r"^```(sh|python)\n(.*?)^```", text, re.M | re.S)


def follow(blocks, programs=PROGRAM.parent):
    """What each block printed. A Python block that starts with a file's name is saved there."""
    environment = os.environ | {
        "PATH": f"{programs}:{os.environ['PATH']}",
        "PYTHONPATH": f"{ROOT}/python:{ROOT}/tests/helpers",
        "XDG_CACHE_HOME": str(Path("cache").resolve()),
        "JAX_PLATFORMS": "cpu",
    }
    printed = []
    for language, text in blocks:
        if name := re.match(r"# (\w+\.py)\n", text):
            Path(name[1]).write_text(text)
            continue
        for slow, quick in QUICKER.items():
            text = text.replace(slow, quick)
        command = ["bash", "-ec", text] if language == "sh" else [sys.executable, "-c", text]
        ended = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert ended.returncode == 0, f"{text}\n{ended.stderr}"
        printed.append(ended.stdout)
    return printed


def add_photos(folder, numbers):
    for label, (name, colour) in enumerate(COLOURS.items()):
        for i in numbers:
            write(Path(f"{folder}/{name}/{i:03}.jpg"), tinted([label, i], colour))


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    add_photos("photos", range(20))
    write(Path("new-photo.jpg"), tinted(99, COLOURS["red"]))


def test_a_first_model():
    add_photos("new-photos", [50])
    trained, predicted, _ = follow(blocks_of("first-model"))
    assert re.search(r"^split +images +accuracy +balanced +loss +95% interval", trained, re.M)
    assert "new-photo.jpg: red" in predicted
    assert Path("answers.csv").read_text().count("new-photos/") == 3
    for folder in ("out", "larger", "tuned"):
        assert Path(folder, "report.html").exists()


def test_retraining_each_week(monkeypatch):
    add_photos("this-week", range(20, 25))
    monkeypatch.setitem(QUICKER, "run photos/ out/", "run photos/ out/ --size 16 --epochs 5")
    monkeypatch.setitem(QUICKER, '"photos/", "out/"', '"photos/", "out/", size=16, epochs=5')
    *_, predicted = follow(blocks_of("weekly-retraining"))
    assert sorted(path.name for path in Path("out").glob("run-*")) == ["run-0001", "run-0002"]
    accuracy = json.loads(Path("out/run-0002/comparison.json").read_text())["accuracy"]
    assert accuracy == {"previous": 1, "now": 1}
    assert Path("served/1/saved_model.pb").exists()
    assert predicted.count("new-photo.jpg: red") == 2


def test_cleaning_a_dataset():
    write(Path("photos/red/broken.jpg"), Path("photos/red/000.jpg").read_bytes()[:700])
    for i in range(12):
        Image.open("photos/red/001.jpg").save(f"photos/red/copy-{i}.jpg", quality=80 + i)
    write(Path("photos/red/wrong.jpg"), tinted(98, COLOURS["blue"]))
    rows = [f"{path},{path.parent.name},{path.stem}" for path in Path("photos").glob("*/0*")]
    Path("labels.csv").write_text("\n".join(["path,label,patient_id", *rows]))

    blocks = blocks_of("cleaning")
    follow(blocks[:3])
    assert list(rejections(Path("dataset"))) == ["red/broken.jpg"]
    assert shardline.audit("dataset")["totals"]["leaks"] == 1
    dropped = Path("drop.txt").read_text()
    assert "red/wrong.jpg\n" in dropped
    Path("drop.txt").write_text(dropped.replace("red/wrong.jpg\n", ""))
    Path("relabel.jsonl").write_text('{"path": "red/wrong.jpg", "label": "blue"}')

    follow(blocks[3:])
    clean = shardline.open("clean")
    (record,) = clean.records("train", [clean.filenames("train").index("red/wrong.jpg")])
    assert clean.classes[record.labels[0]] == "blue"
    assert Path("clean-out/model").exists()
    assert Path("grouped/manifest.json").exists()


def test_shipping():
    shardline.run("photos", "out", size=32)
    answers = [line.split() for text in follow(blocks_of("shipping")) for line in text.splitlines()]
    saved_model, onnx, litert = (float(words[1]) for words in answers if words[:1] == ["red"])
    assert onnx == pytest.approx(saved_model, abs=0.01)
    assert litert > 0.5
    assert Path("served/1/saved_model.pb").exists()


def test_a_keras_loop_and_a_jax_loop():
    _, keras, jax = follow(block for block in blocks_of("own-loop") if "torch" not in block[1])
    assert keras.count("val_accuracy") == 2
    first, second = map(float, re.findall(r"loss (\S+)", jax))
    assert second < first


@pytest.mark.slow
def test_a_pytorch_loop_on_two_processes(tmp_path):
    uv, folder = PROGRAM.with_name("uv"), tmp_path / "pytorch"
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, folder], check=True)
    subprocess.run([uv, "pip", "install", "-q", "--python", folder, "torch", "numpy"], check=True)
    pack, *blocks = blocks_of("own-loop")
    follow([pack])
    (printed,) = follow((block for block in blocks if "torch" in block[1]), folder / "bin")
    count = shardline.open("dataset").splits["validation"].records
    assert printed.count(f" of {count} validation images") == 2


def test_google_cloud_on_the_stand_ins(service, fake_gcs, monkeypatch):
    for name in ("red", "blue"):
        add_class(fake_gcs, name)
    fake_gcs.upload(Path("photos"), "trial")
    service.dataflow.bucket = fake_gcs
    service.project.make_new()
    monkeypatch.setattr("builtins.input", lambda: "y")
    for name, value in {"BUCKET": fake_gcs.url, "PROJECT": "demo", "REGION": "us-central1"}.items():
        monkeypatch.setenv(name, value)
    check, trial, real, status, advise = (
        shlex.split(os.path.expandvars(text))[1:] for _, text in blocks_of("google-cloud")
    )

    for _ in ("APIs", "roles"):
        for line in re.findall(r"^    (gcloud .*)", shardline_here(*check, status=1).stderr, re.M):
            service.project.gcloud(line)
    shardline_here(*check)
    assert (service.jobs, service.dataflow.jobs) == ([], [])

    service.on_poll = lambda: leave_model(fake_gcs, service, "trial-out")
    assert shardline_here(*trial).json["model"] == fake_gcs / "trial-out/model"
    service.on_poll = lambda: leave_model(fake_gcs, service)
    ended = shardline_here(*real)
    assert ended.json["model"] == fake_gcs / "out/model"
    assert "gcloud ai endpoints deploy-model" in json.dumps(ended)
    assert shardline_here(*status).json["state"] == "succeeded"
    assert len(service.jobs) == len(service.dataflow.jobs) == 2
    assert subprocess.run([PROGRAM, *advise], capture_output=True).returncode == 0
