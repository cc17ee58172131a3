"""`shardline export`, and the SavedModel's signatures."""

import contextlib
import csv
import json
import os
import shutil
import subprocess
import sys
import zipfile
from types import SimpleNamespace

import keras
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

import shardline
from shardline._serving.conversion import agreement, export, to_litert, to_onnx
from support import ROOT, cli, encode, picture, unpacked, write
from trainer import colour_dataset, exported_weights, run, tinted

FILES = [tinted(1, (255, 0, 0)), encode(picture(2), "PNG")]
FIRST_RELEASE = ROOT / "tests/fixtures/version1"


def grouped(num_classes, size):
    layers = keras.layers
    body = [
        layers.Rescaling(1 / 128, -1),
        layers.Conv2D(8, 3),
        layers.Conv2D(8, 3, groups=2, activation="gelu"),
    ]
    return keras.Sequential(
        [
            keras.Input((size, size, 3)),
            *body,
            layers.GlobalAveragePooling2D(),
            layers.Dense(num_classes),
        ]
    )


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    root = tmp_path_factory.mktemp("export")
    dataset = colour_dataset(root, train=12, test=6)
    shardline.train(
        dataset, root / "out", model=grouped, size=16, epochs=4, batch_size=8, learning_rate=0.02
    )
    return root / "out"


@pytest.fixture(scope="module")
def model(output):
    return tf.saved_model.load(str(output / "model"))


def pixels_for(model):
    return np.random.default_rng(0).integers(
        0, 256, (3, *model.logits.input_signature[0].shape[1:]), np.uint8
    )


def run_export(file, pixels):
    """Its probabilities and its class names, with nothing of ours."""
    if file.suffix == ".onnx":
        session = onnxruntime.InferenceSession(file)
        names = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
        return session.run(None, {"pixels": pixels})[0], names
    names = zipfile.ZipFile(file).read("labels.txt").decode().splitlines()
    if file.suffix == ".keras":
        return tf.nn.softmax(keras.saving.load_model(file)(np.float32(pixels))), names
    interpreter = Interpreter(str(file))
    (slot,) = interpreter.get_input_details()
    interpreter.resize_tensor_input(slot["index"], pixels.shape)
    interpreter.allocate_tensors()
    interpreter.set_tensor(slot["index"], pixels)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"]), names


@pytest.mark.parametrize("ending", ["onnx", "tflite", "keras"])
@pytest.mark.parametrize("release", ["this", "first"])
def test_an_export_gives_the_saved_models_answers(output, tmp_path, ending, release):
    folder = output if release == "this" else FIRST_RELEASE
    function = "trainer:noisy" if (release, ending) == ("first", "keras") else None
    result = shardline.export(folder, tmp_path / f"model.{ending}", model=function)
    assert result["agreement"] == 1
    model = tf.saved_model.load(str(folder / "model"))
    probabilities, names = run_export(tmp_path / f"model.{ending}", pixels_for(model))
    np.testing.assert_allclose(
        probabilities, tf.nn.softmax(model.logits(pixels_for(model))), atol=1e-4
    )
    assert (
        names == json.loads((folder / "model/assets.extra/shardline.json").read_text())["classes"]
    )


def test_int8_is_measured_on_the_datasets_images(output, tmp_path):
    result = shardline.export(output, tmp_path / "model.tflite", int8=True, max_loss=101)
    assert result["images"] == 18
    assert (
        result["original_accuracy"]
        == json.loads((output / "metrics.json").read_text())["test"]["accuracy"]
    )
    assert result["latency_ms"] > 0
    alone = shutil.copytree(output / "model", tmp_path / "alone/model")
    with pytest.raises(shardline.UsageError, match="--dataset"):
        shardline.export(alone, tmp_path / "other.tflite", int8=True)
    assert "accuracy" not in shardline.export(alone, tmp_path / "other.tflite")


def wide(num_classes, size):
    """Converters leave small weights in float."""
    layers = keras.layers
    body = [
        layers.Conv2D(64, 3),
        layers.Conv2D(256, 3),
        layers.DepthwiseConv2D(3),
        layers.GlobalAveragePooling2D(),
    ]
    start = [keras.Input((size, size, 3)), layers.Rescaling(1 / 128, -1)]
    return keras.Sequential([*start, *body, layers.Dense(256), layers.Dense(num_classes)])


def test_int8_is_far_smaller_and_answers_alike(output, tmp_path):
    shardline.train(output.parent / "dataset", tmp_path / "out", model=wide, size=8, epochs=4)
    in_float = 4 * sum(w.size for w in exported_weights(tmp_path / "out"))
    for ending in ("onnx", "tflite"):
        result = shardline.export(tmp_path / "out", tmp_path / f"model.{ending}", int8=True)
        assert result["bytes"] < 0.35 * in_float
        assert result["largest_difference"] < 0.05
    interpreter = Interpreter(result["file"])
    types = {each["index"]: each["dtype"] for each in interpreter.get_tensor_details()}
    assert [
        types[operator["inputs"][1]]
        for operator in interpreter._get_ops_details()
        if operator["op_name"].endswith("CONV_2D")
    ] == [np.float32, np.int8, np.float32]  # The small and the depthwise are faster in float.


def test_an_int8_model_that_loses_accuracy_is_not_written(output, tmp_path, monkeypatch):
    def ruined(original, path, int8):
        path.touch()
        return lambda pixels: {
            "probabilities": np.roll(original.function(pixels)["probabilities"], 1, axis=1)
        }

    monkeypatch.setattr(to_litert, "convert", ruined)
    with pytest.raises(shardline.ShardlineError, match=r"int8 loses .* --max-loss \d+") as refusal:
        shardline.export(output, tmp_path / "model.tflite", int8=True)
    assert not list(tmp_path.iterdir())
    allowed = int(str(refusal.value).split()[-1])
    assert shardline.export(output, tmp_path / "model.tflite", int8=True, max_loss=allowed)["int8"]


@pytest.mark.parametrize(("likeliest", "is_refused"), [(0.52, False), (0.95, True)])
def test_two_changed_answers_of_a_few_count_by_how_sure_they_were(likeliest, is_refused):
    before = np.array([[likeliest, 1 - likeliest]] * 2 + [[1.0, 0.0]] * 14)
    after = np.concatenate([before[:2, ::-1], before[2:]])
    check = agreement.compare(
        lambda _: {"probabilities": before},
        lambda _: {"probabilities": after},
        agreement.Sample(np.zeros((16, 1)), [{"a"}] * 16),
        SimpleNamespace(classes=["a", "b"], multi_label=False),
    )
    assert check["accuracy"] == 14 / 16
    with pytest.raises(shardline.ShardlineError) if is_refused else contextlib.nullcontext():
        export._require_little_loss(check, 2)


@pytest.mark.parametrize("figure", ["accuracy", "known"])
@pytest.mark.parametrize(
    ("images", "after", "words"),
    [(1000, 0.92, "loses 2.0 .* 3$"), (1000, 0.921, ""), (100, 0.91, "loses 3.0"), (100, 0.92, "")],
)
def test_two_points_are_refused_unless_they_are_two_close_calls(figure, images, after, words):
    check = dict.fromkeys(["accuracy", "original_accuracy", "known", "original_known"], 0.94)
    check |= {"images": images, "expected_loss": 0.001, figure: after}
    refusal = pytest.raises(shardline.ShardlineError, match=words or None)
    with refusal if words else contextlib.nullcontext():
        export._require_little_loss(check, 2)


@pytest.mark.parametrize(("before", "lost"), [(0.21, 0.02), (0.5, 0.6)])
def test_a_changed_label_counts_by_its_distance_from_its_threshold(before, lost):
    check = agreement.compare(
        lambda _: {"probabilities": np.array([[0.9, before]])},
        lambda _: {"probabilities": np.array([[0.9, 0.19]])},
        agreement.Sample(np.zeros((1, 1)), [{"a", "b"}]),
        SimpleNamespace(classes=["a", "b"], multi_label=True, thresholds=[0.5, 0.2]),
    )
    assert (check["original_accuracy"], check["accuracy"], check["agreement"]) == (1, 0, 0)
    assert check["expected_loss"] == pytest.approx(lost)


def test_a_dataset_that_cannot_be_read_does_not_stop_an_export(output, tmp_path, capsys):
    shutil.copytree(output / "model", tmp_path / "model")
    write(tmp_path / "dataset/manifest.json", b"{")
    assert "accuracy" not in shardline.export(tmp_path, tmp_path / "model.keras")
    assert "not checked on its own dataset" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (lambda p: {"probabilities": np.zeros((len(p), 3))}, "differ by"),
        (lambda p: 1 / 0, "cannot take"),
    ],
)
def test_a_faulty_export_is_not_written(output, tmp_path, monkeypatch, fault, words):
    monkeypatch.setattr(to_onnx, "convert", lambda *_: fault)
    with pytest.raises(shardline.ShardlineError, match=words):
        shardline.export(output, tmp_path / "model.onnx")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["a.bin"], "Give --format"),
        (["a.keras", "--int8"], "needs --format litert"),
        (["a.onnx", "--top=2"], "savedmodel"),
    ],
)
def test_wrong_flags_are_explained(flags, words):
    assert words in cli("export", "out", *flags, status=2).stderr


def test_the_signatures_agree(model):
    def call(name):
        return {
            k: v.numpy() for k, v in model.signatures[name](image_bytes=tf.constant(FILES)).items()
        }

    full, top = call("serving_default"), call("top")
    np.testing.assert_allclose(top["probabilities"], -np.sort(-full["probabilities"]))
    assert top["classes"][:, 0].tolist() == full["class_name"].tolist()
    kernel, bias = (weight.numpy() for weight in model.weights[-2:])
    np.testing.assert_allclose(
        tf.nn.softmax(call("embeddings")["embeddings"] @ kernel + bias),
        full["probabilities"],
        atol=1e-5,
    )


@pytest.mark.parametrize("signature", ["serving_default", "top", "embeddings"])
def test_bytes_that_are_no_image_fail_alone(model, signature):
    serve = model.signatures[signature]
    bad = [b"", b"<html>", FILES[0][:400], FILES[1][:90], b"GIF89a", b"BM" + bytes(60)]
    mixed, clean = (
        serve(image_bytes=tf.constant(files))
        for files in ([bad[0], FILES[0], *bad[1:], FILES[1]], FILES)
    )
    assert [bool(error) for error in mixed["error"].numpy()] == [True, False, *[True] * 5, False]
    key = "embeddings" if signature == "embeddings" else "probabilities"
    np.testing.assert_allclose(mixed[key].numpy()[[1, -1]], clean[key], atol=1e-6)
    assert not mixed[key].numpy()[0].any()
    assert serve(image_bytes=tf.constant([b"x"]))["error"][0].numpy()


def test_no_graph_needs_xla(output):
    assert b"_XlaMustCompile" not in (output / "model/saved_model.pb").read_bytes()


@pytest.mark.parametrize("release", ["this", "first"])
def test_a_saved_model_for_serving(output, tmp_path, release):
    folder = output if release == "this" else FIRST_RELEASE
    for version in (1, 2):
        result = shardline.export(folder, tmp_path / "served", format="savedmodel", top=version)
        assert result["file"] == str(tmp_path / f"served/{version}")
    served = tf.saved_model.load(result["file"])
    top, full = (
        served.signatures[n](image_bytes=tf.constant(FILES)) for n in ("serving_default", "all")
    )
    assert top["classes"].shape == (2, 2)
    original = tf.saved_model.load(str(folder / "model"))
    np.testing.assert_allclose(
        full["probabilities"], original.serve(FILES)["probabilities"], atol=1e-5
    )


def test_real_files_are_served_as_predict_sees_them(shared_data, output, model, tmp_path):
    with (shared_data / "formats-expected.csv").open() as file:
        names = [row["path"] for row in csv.DictReader(file) if row["outcome"] == "packed"]
    files = {name: (shared_data / "formats" / name).read_bytes() for name in names}
    unpacked(tmp_path / "in/all", files)
    predicted = run("predict", output, *(tmp_path / "in/all" / name for name in names))[
        "predictions"
    ]
    served = model.serve(list(files.values()))
    decoded = 0
    for row, name, probabilities, error in zip(
        predicted,
        *(served[key].numpy() for key in ("class_name", "probabilities", "error")),
        strict=True,
    ):
        if not error:
            decoded += 1
            assert (name.decode(), probabilities.max()) == (
                row["class"],
                pytest.approx(row["probability"], abs=0.01),
            ), row["path"]
    assert decoded > len(names) / 2


SERVE = """
import json, sys, tensorflow as tf
model = tf.saved_model.load(sys.argv[1])
files = tf.stack([tf.io.read_file(path) for path in sys.argv[2:]])
names = ("top", "embeddings", "serving_default")
*_, answer = (model.signatures[name](image_bytes=files) for name in names)
print(json.dumps([tf.__version__, answer["probabilities"].numpy().tolist()]))
"""


def version_that_agrees(python, output, model, scratch):
    """Serves without oneDNN, as TensorFlow Serving does."""
    images = [*FILES, b"no image"]
    paths = [write(scratch / str(i), data) for i, data in enumerate(images)]
    printed = subprocess.check_output(
        [python, "-c", SERVE, output / "model", *paths],
        env=os.environ | {"TF_ENABLE_ONEDNN_OPTS": "0"},
    )
    version, probabilities = json.loads(printed)
    np.testing.assert_allclose(probabilities, model.serve(images)["probabilities"], atol=1e-4)
    return version


def test_grouped_convolutions_run_on_stock_kernels(output, model, tmp_path):
    assert version_that_agrees(sys.executable, output, model, tmp_path) == tf.__version__


@pytest.mark.slow
def test_it_answers_in_the_tensorflow_that_vertex_ai_serves_with(output, model, tmp_path):
    uv, python = ROOT / ".venv/bin/uv", tmp_path / "old/bin/python"
    subprocess.run(
        [uv, "venv", "--quiet", "--python", sys.executable, tmp_path / "old"], check=True
    )
    subprocess.run(
        [uv, "pip", "install", "--quiet", "--python", python, "tensorflow==2.15.1"], check=True
    )
    assert version_that_agrees(python, output, model, tmp_path) == "2.15.1"
