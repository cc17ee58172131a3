"""What a model says besides its class: "none of these", "not sure", and where it looked."""

import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

import shardline
from beam_support import without_network
from shardline import job
from shardline._model.card import Card, read_card
from shardline._model.landmarks import Landmarks
from shardline._serving.network import Answers, decoder_for
from shardline._serving.prediction.picking import Picker
from shardline._serving.prediction.predictor import Answered
from shardline._storage.folders import open_folder
from shardline._training.evaluation.metrics import Tally
from support import ROOT, cli, encode, picture, write
from trainer import COLOURS, colour_dataset, describe, run, smooth, tinted

FIRST_RELEASE = ROOT / "tests/fixtures/version1"


@shardline.pretrained
def pretrained(num_classes, size):
    return smooth(num_classes, size)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    root = tmp_path_factory.mktemp("verdicts")
    write(root / "images/validation/red/mislabelled.jpg", tinted(7, COLOURS["green"]))
    return colour_dataset(root, train=30, validation=30, test=10)


@pytest.fixture(scope="module")
def out(dataset):
    shardline.train(dataset, dataset.parent / "out", model=pretrained, size=24, head_only=True)
    return dataset.parent / "out"


@pytest.fixture(scope="module")
def files(dataset):
    """A plain red, a mixture, and something else."""
    colours = [(255, 0, 0)], [(140, 140, 0)]
    pictures = [tinted(1, *each, size=(200, 90)) for each in colours]
    pictures.append(encode(Image.new("RGB", (50, 70), "white")))
    return [write(dataset.parent / f"new/{i}.jpg", each) for i, each in enumerate(pictures)]


def pixels_of(out, files):
    card = read_card(open_folder(str(out / "model")))
    pixels = np.zeros((len(files), card.size, card.size, 3), np.uint8)
    assert not any(decoder_for(card).files([*map(str, files)], pixels))
    return pixels


def test_what_resembles_no_training_image_is_none_of_these(dataset, out, files, capfd):
    own = run("predict", out, dataset, "--split=test")["predictions"]
    assert np.mean([row["known"] for row in own]) >= 0.9
    job.run(describe("predict", out, *files))
    red, _, white = capfd.readouterr().out.splitlines()
    assert ": red (" in red
    assert ": none of these (nearest: " in white
    job.run(describe("predict", out, *files, "--format=csv"))
    rows = list(csv.DictReader(capfd.readouterr().out.splitlines()))
    assert (rows[0]["known"], rows[2]["known"]) == ("1", "0")
    assert rows[2]["class"] in COLOURS
    assert "known" not in run("predict", FIRST_RELEASE, files[0])["predictions"][0]


@pytest.mark.parametrize("count", [8, 40, 400])
def test_few_images_do_not_make_others_of_their_kind_unknown(count):
    def known(seed):
        rows = np.float32(np.random.default_rng(seed).normal(1, 0.5, (2 * count + 200, 32)))
        return (
            Landmarks.fit(rows[:count], rows[count : count + count // 8]).nearness(rows[-200:]) >= 0
        )

    assert np.mean([known(seed) for seed in range(30)]) > 0.95


def test_a_few_strays_in_a_small_dataset_do_not_let_in_other_pictures():
    def passed(seed):
        random = np.random.default_rng(seed)
        rows, foreign = (
            np.float32(random.normal(1, 0.5, (150, 64))),
            random.normal(1, 1.2, (99, 64)),
        )
        rows[::30] = random.normal(0, 1, (5, 64))
        return Landmarks.fit(rows[16:], rows[:16]).nearness(np.float32(foreign)) >= 0

    assert np.mean([passed(seed) for seed in range(10)]) < 0.05


@pytest.mark.parametrize("format", ["onnx", "litert", "savedmodel"])
def test_known_and_sure_travel_with_an_export(out, files, tmp_path, format):
    card = json.loads((out / "model/assets.extra/shardline.json").read_text())
    copy = shutil.copytree(out / "model", tmp_path / "model")
    card["coverage"] = [[0, 1, 0.5], [0.9, 0.5, 0.95]]
    (copy / "assets.extra/shardline.json").write_text(json.dumps(card))
    rows = shardline.predict(copy, files, target_precision=0.9)["predictions"]
    assert [row["sure"] for row in rows[:2]] == [True, False]
    file = shardline.export(copy, tmp_path / "made", format=format, target_precision=0.9)["file"]
    pixels = pixels_of(out, files)
    if format == "onnx":
        _, known, sure = onnxruntime.InferenceSession(file).run(None, {"pixels": pixels})
    else:
        if format == "litert":
            found = Interpreter(file).get_signature_runner()(pixels=pixels)
        else:
            model = tf.saved_model.load(file)
            found = model.serve([each.read_bytes() for each in files])
        known, sure = found["known"], found["sure"]
    assert np.ravel(known).tolist() == [row["known"] for row in rows]
    assert np.ravel(sure).tolist() == [row["sure"] for row in rows]


def test_a_target_precision_is_met_on_new_answers(out):
    def calibrated(seed):
        random = np.random.default_rng(seed)
        chances = random.uniform(0.5, 1, 200_000)
        return chances, np.int32(random.random(len(chances)) > chances)

    (chances, labels), tally = calibrated(0), Tally(["a", "b"], False)
    tally.add(np.log([chances, 1 - chances]).T, labels, np.arange(len(labels)))
    least, share, _ = next(row for row in tally.coverage() if row[2] >= 0.9)
    chances, labels = calibrated(1)
    assert np.mean(labels[chances >= least] == 0) == pytest.approx(0.9, abs=0.01)
    assert share == pytest.approx(0.4, abs=0.03)
    with pytest.raises(shardline.UsageError, match=r"a precision of 0\.9\d+ at most"):
        shardline.predict(out, out.parent / "dataset", target_precision=0.999)


def test_the_report_has_the_table_and_a_heat_map_for_each_mistake(out):
    page = (out / "report.html").read_text()
    assert "<h2>Coverage against accuracy, validation</h2>" in page
    assert page.count("<img") == 2 * page.count("<figure>") > 0


def test_a_heat_maps_peak_is_on_the_object(out, tmp_path):
    corners = [(0, 0), (60, 10), (20, 60)]
    for i, (x, y) in enumerate(corners):
        scene = Image.new("RGB", (90, 90), "grey")
        scene.paste("blue", (x, y, x + 30, y + 30))
        write(tmp_path / f"in/{i}/same name.png", encode(scene, "PNG"))
    write(tmp_path / "in/bad.jpg", b"no image")
    *rows, bad = run("predict", out, tmp_path / "in", "--explain", tmp_path / "maps")["predictions"]
    assert "heat_map" not in bad
    assert len({row["heat_map"] for row in rows}) == 3
    for row, corner in zip(rows, corners, strict=True):
        assert 90 * np.array(row["peak"]) == pytest.approx(np.add(corner, 15), abs=15)
        drawn = np.asarray(Image.open(row["heat_map"]))[..., 0]
        assert drawn[tuple(np.int32(24 * np.array(row["peak"][::-1])))] > 1.5 * np.median(drawn)


def test_picked_images_are_close_calls_of_each_kind_and_pack_once_labelled(dataset, out, tmp_path):
    kinds = {"plain": (255, 0, 0), "yellow": (150, 150, 0), "purple": (150, 0, 150)}
    for number, (kind, colour) in enumerate(kinds.items()):
        for i in range(40 if kind == "plain" else 5):
            write(tmp_path / f"pile/{kind} {i}.jpg", tinted([9, number, i], colour))
    header, *lines = cli("predict", out, "pile", "--pick=2", cwd=tmp_path).stdout.splitlines()
    assert {Path(line).name.split()[0] for line in lines} == {"yellow", "purple"}
    filled = [header, lines[0].replace(",,", ",blue,"), lines[1]]
    labels = write(tmp_path / "elsewhere/labels.csv", "\n".join(filled).encode())
    shardline.pack([dataset.parent / "images", labels], tmp_path / "ds", progress=False)
    counts = [split.class_counts for split in shardline.open(tmp_path / "ds").splits.values()]
    assert np.sum(counts, axis=0).tolist() == [71, 70, 71]


def test_only_files_that_a_label_file_can_name_are_picked(out, tmp_path):
    names = [os.fsdecode(b"caf\xe9.jpg"), r"back\xe9.jpg"]
    _, nameable = (write(tmp_path / "pile" / name, tinted(1, (150, 150, 0))) for name in names)
    picked = cli("predict", out, tmp_path / "pile", "--pick=2")
    assert [row["path"] for row in csv.DictReader(picked.stdout.splitlines())] == [str(nameable)]
    assert "not UTF-8, which leaves out 1 of the images" in picked.stderr


def test_with_several_labels_a_close_call_is_one_near_a_threshold():
    card = Card("small", False, 8, "full", ["a", "b"], True, thresholds=[0.9, 0.5])
    rows = [{"path": "even"}, {"path": "near the threshold"}]
    logits, picker = np.array([[0, -9], [2.2, -9]]), Picker(1, card, for_label_file=False)
    picker.add(Answered(rows, rows, np.zeros(2), Answers(logits, logits, np.ones(2))))
    assert picker.picked() == rows[1:]


@pytest.mark.parametrize("crop", ["full", "center", "pad"])
def test_onnx_crops_and_resizes_a_picture_of_any_size(out, tmp_path, crop):
    copy = shutil.copytree(out / "model", tmp_path / "model")
    card = copy / "assets.extra/shardline.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | {"eval_crop": crop}))
    shardline.export(copy, tmp_path / "any.onnx", any_size=True)
    session = onnxruntime.InferenceSession(tmp_path / "any.onnx")
    for size in [(331, 97), (20, 150)]:
        file = write(tmp_path / "photo.png", encode(picture(3, size), "PNG"))
        ours, _ = session.run(None, {"pixels": np.asarray(Image.open(file))[None]})
        (row,) = shardline.predict(copy, file)["predictions"]
        expected = {each["class"]: each["probability"] for each in row["top"]}
        assert ours[0] == pytest.approx([expected[name] for name in COLOURS], abs=0.03)


MEDIAPIPE = """
import json, sys, mediapipe
from mediapipe.tasks.python import vision
with vision.ImageClassifier.create_from_model_path(sys.argv[1]) as classifier:
    heads = classifier.classify(mediapipe.Image.create_from_file(sys.argv[2])).classifications
print(json.dumps([[head.categories[0].category_name, head.categories[0].score] for head in heads]))
"""


@pytest.mark.slow
def test_mediapipe_reads_the_class_names(out, files, tmp_path):
    isolated = without_network() or pytest.skip("needs permission to make a network namespace")
    uv, python = ROOT / ".venv/bin/uv", tmp_path / "env/bin/python"
    subprocess.run([uv, "venv", "-q", "--python", sys.executable, tmp_path / "env"], check=True)
    subprocess.run([uv, "pip", "install", "-q", "--python", python, "mediapipe"], check=True)
    model = shardline.export(out, tmp_path / "model.tflite")["file"]
    printed = subprocess.check_output([*isolated, python, "-c", MEDIAPIPE, model, files[0]])
    (name, _), known = json.loads(printed)
    assert (name, known) == ("red", ["known", 1])


@pytest.mark.slow
def test_the_cpp_example_answers_as_predict_does(out, files, tmp_path):
    if not shutil.which("micromamba"):
        pytest.skip("needs micromamba, to install ONNX Runtime's C++ library")
    runtime, prefix, build = (tmp_path / name for name in ("runtime", "prefix", "build"))
    for command in (
        [
            "micromamba",
            "create",
            "-qy",
            "-p",
            runtime,
            "-c",
            "conda-forge",
            "onnxruntime-cpp=*=*cpu*",
        ],
        ["cmake", "--install", ROOT / "build", "--prefix", prefix],
        ["cmake", ROOT / "examples/cpp", "-B", build, f"-DCMAKE_PREFIX_PATH={prefix};{runtime}"],
        ["cmake", "--build", build, "--target", "classify"],
    ):
        subprocess.run(command, check=True)
    model = shardline.export(out, tmp_path / "model.onnx")["file"]
    for row in shardline.predict(out, files)["predictions"]:
        printed = subprocess.check_output([build / "classify", model, row["path"]], text=True)
        name, probability, known = printed.split()
        assert (name, known == "known") == (row["class"], row["known"])
        assert float(probability) == pytest.approx(row["probability"], abs=1e-4)
