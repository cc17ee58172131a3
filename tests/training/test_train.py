"""From a dataset to a model, its metrics and its report, on one device."""

import io
import json
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageOps
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import shardline
from shardline._base.errors import ShardlineError, UsageError
from support import cli, encode, picture, write
from trainer import (
    COLOURS,
    NOISY,
    SMOOTH,
    checkpoint,
    colour_dataset,
    exported_weights,
    pack,
    run,
    tinted,
)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return colour_dataset(tmp_path_factory.mktemp("data"), train=11, validation=3, test=7)


@pytest.fixture(scope="module")
def trained(dataset, tmp_path_factory):
    output = tmp_path_factory.mktemp("run") / "out"
    return output, run("train", dataset, output, "--size", 32, "--epochs", 3, "--batch-size", 8)


def test_a_short_run_learns_and_counts_every_image_once(trained):
    output, result = trained
    metrics = json.loads((output / "metrics.json").read_text())
    assert metrics == result["metrics"]
    assert {s: m["count"] for s, m in metrics.items()} == {"train": 33, "validation": 9, "test": 21}
    assert metrics["test"]["accuracy"] > 0.9
    assert metrics["test"]["per_class"]["red"]["count"] == 7
    assert result["weights"] == "none"
    assert result["images_per_second"] > 0
    assert 0 < result["input_wait"] < 1


def test_tensorboard_reads_the_logs(trained):
    output, result = trained
    events = EventAccumulator(str(output / "logs")).Reload().Scalars("validation/loss")
    assert [event.step for event in events] == [5, 10, 15]
    assert [e.value for e in events] == pytest.approx(
        [r["validation/loss"] for r in result["history"]]
    )


@pytest.mark.parametrize("crop", ["full", "center"])
def test_the_exported_model_holds_the_evaluation_transform(trained, dataset, tmp_path, crop):
    output = trained[0]
    if crop != "full":
        run("train", dataset, output := tmp_path, "--size=32", "--epochs=3", f"--eval-crop={crop}")
    model = tf.saved_model.load(output / "model")
    data = shardline.open(dataset)
    batch = next(iter(data.batches("test", batch_size=21, size=32, eval_crop=crop)))
    files = [record.encoded for record in data.records("test", batch.ids)]
    served = model.signatures["serving_default"](image_bytes=tf.constant(files))["probabilities"]
    np.testing.assert_allclose(served, tf.nn.softmax(model.logits(batch.images)), atol=0.01)

    # The frame lies outside the central 7/8.
    plain = Image.new("RGB", (64, 64), "grey")
    framed = ImageOps.expand(plain.crop((0, 0, 56, 56)), 4, "red")
    answers = model.serve([encode(image, "PNG") for image in (plain, framed)])["probabilities"]
    assert np.allclose(answers[0], answers[1], rtol=0, atol=1e-6) == (crop == "center")


@pytest.mark.parametrize("byte_order", ["<", ">"])
def test_the_exported_model_turns_photos_upright(trained, byte_order):
    model = tf.saved_model.load(trained[0] / "model")
    tagged, turned = [], []
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif.endian, exif[0x010F], exif[0x0112] = byte_order, "A camera maker", orientation
        tagged.append(encode(picture(1, (80, 64)), exif=exif))
        turned.append(encode(ImageOps.exif_transpose(Image.open(io.BytesIO(tagged[-1]))), "PNG"))
    got, expected = (np.log(model.serve(files)["probabilities"]) for files in (tagged, turned))
    nearest = np.abs(got[:, None] - expected[None]).sum(axis=2).argmin(axis=1)
    assert nearest.tolist() == list(range(8))


def test_the_exported_model_needs_only_tensorflow(trained, dataset):
    program = """
import sys
sys.modules["shardline"] = None
import tensorflow as tf
serve = tf.saved_model.load(sys.argv[1]).signatures["serving_default"]
answer = serve(image_bytes=tf.io.read_file(sys.argv[2])[None])
print(answer["class_name"].numpy().tolist(), answer["classes"].numpy().tolist())
"""
    photo = dataset.parent / "images/test/green/0.jpg"
    printed = subprocess.check_output([sys.executable, "-c", program, trained[0] / "model", photo])
    assert printed == b"[b'green'] [[b'blue', b'green', b'red']]\n"


def test_evaluate_repeats_the_runs_figures(trained, dataset):
    output, result = trained
    metrics = run("evaluate", output, dataset, "--batch-size", 5)
    assert metrics.keys() == {"validation", "test"}
    assert metrics["test"]["per_class"] == result["metrics"]["test"]["per_class"]
    assert metrics["test"]["loss"] == pytest.approx(result["metrics"]["test"]["loss"], abs=1e-4)


def test_evaluate_matches_classes_by_name(trained, tmp_path):
    fewer = colour_dataset(tmp_path / "a", {"red": COLOURS["red"]}, train=4)
    assert run("evaluate", trained[0], fewer)["train"]["accuracy"] == 1
    other = colour_dataset(tmp_path / "b", {"teal": (0, 128, 128)}, train=1)
    assert "never learnt: teal" in cli("evaluate", trained[0], other, status=1).stderr
    assert "no test split" in cli("evaluate", trained[0], fewer, "--split=test", status=1).stderr


def test_an_earlier_run_lends_its_head_by_class_name(trained, tmp_path):
    colours = {"amber": (255, 190, 0), "blue": COLOURS["blue"], "red": COLOURS["red"]}
    dataset = colour_dataset(tmp_path, colours, train=2)
    flags = ("--weights", trained[0], "--freeze-backbone", "--learning-rate", 0, "--epochs", 1)
    run("train", dataset, tmp_path / "out", *flags)
    *old_backbone, old_head, _ = exported_weights(trained[0])
    *backbone, head, _ = exported_weights(tmp_path / "out")
    np.testing.assert_equal(backbone, old_backbone)
    np.testing.assert_equal(head[:, [1, 2]], old_head[:, [0, 2]])


def test_the_best_epoch_is_exported_and_patience_stops_the_run(tmp_path):
    # Validation has the labels swapped, so it only gets worse.
    names = ["<script>alert(1)<", "b&b"]
    for split, order in (("train", names), ("test", names), ("validation", names[::-1])):
        for name, colour in zip(order, ("red", "blue"), strict=True):
            for i in range(4):
                photo = tinted([len(split), i], COLOURS[colour])
                write(tmp_path / "in" / split / name / f"<i>{i}.jpg", photo)
    dataset, output = pack(tmp_path / "in", tmp_path / "dataset"), tmp_path / "out"
    flags = (*SMOOTH, "--epochs", 30, "--patience", 2, "--learning-rate", 0.1, "--warmup-epochs", 0)
    result = run("train", dataset, output, *flags)

    assert (result["exported_epoch"], len(result["history"])) == (1, 3)
    first = result["history"][0]["validation/loss"]
    assert run("evaluate", output, dataset)["validation"]["loss"] == pytest.approx(first, abs=1e-5)
    page = (output / "report.html").read_text()
    assert page.count("<figure>") == 8 - 8 * result["metrics"]["validation"]["accuracy"] > 0
    assert page.count("data:image/jpeg") == 2 * page.count("<figure>")  # With its heat map.
    assert page.count("<svg") == 3  # Two curves, and the calibration.
    assert "&lt;script&gt;" in page
    assert not any(text in page for text in ("<script", "<i>", "http"))


def test_several_labels_an_image(tmp_path):
    rows = ["path,labels"]
    for i in range(48):
        names = [name for bit, name in enumerate(COLOURS) if (1 + i % 6) >> bit & 1]
        write(tmp_path / f"{i}.jpg", tinted(i, *(COLOURS[name] for name in names)))
        rows.append(",".join([f"{i}.jpg", *names]))
    labels = write(tmp_path / "labels.csv", "\n".join(rows[1:]).encode())
    dataset, output = pack(labels, tmp_path / "dataset", "--split=train=1"), tmp_path / "out"
    flags = ("--batch-size", 8, "--learning-rate", 0.05, "--class-weights", "balanced")
    result = run("train", dataset, output, *SMOOTH, *flags)

    assert result["exported_epoch"] == 10
    assert result["metrics"]["train"]["accuracy"] > 0.9
    assert run("evaluate", output, dataset)["train"]["per_class"]["blue"]["count"] == 24
    (answer,) = run("predict", output, tmp_path / "2.jpg")["predictions"]
    assert sorted(answer["labels"]) == ["blue", "green"]


def test_vertex_folders_are_used(dataset, tmp_path, monkeypatch):
    for name in ("MODEL", "CHECKPOINT", "TENSORBOARD_LOG"):
        monkeypatch.setenv(f"AIP_{name}_DIR", f"{tmp_path}/{name}/")
    flags = ("--epochs", 1, "--precision", "bfloat16", "--mixup", 0.2, "--cutmix", 1)
    run(
        "train", dataset, tmp_path / "out", *NOISY, *flags, "--steps-per-call", 3, "--batch-size", 8
    )
    assert (tmp_path / "MODEL/saved_model.pb").exists()
    assert (tmp_path / "out/model/saved_model.pb").exists()
    assert [path.name for path in (tmp_path / "CHECKPOINT").iterdir()] == ["step-000000000005.npz"]
    assert list((tmp_path / "TENSORBOARD_LOG").glob("events.out.tfevents.*"))


def test_a_loss_that_is_not_finite_stops_the_run(dataset, tmp_path):
    flags = ("--learning-rate", "1e30", "--checkpoint-every", 0, "--optimizer", "sgd")
    with pytest.raises(ShardlineError, match="loss is not finite at step"):
        run("train", dataset, tmp_path, *SMOOTH, *flags, "--batch-size", 4)
    assert not (tmp_path / "model").exists()
    assert all(np.isfinite(value).all() for value in checkpoint(tmp_path).values())


@pytest.mark.parametrize("engine", ["native", "tf"])
def test_a_damaged_shard_is_explained(tmp_path, engine):
    dataset = colour_dataset(tmp_path, train=2)
    (shard,) = dataset.glob("*.tfrecord")
    content = bytearray(shard.read_bytes())
    content[len(content) // 4] ^= 1
    shard.write_bytes(content)
    with pytest.raises(ShardlineError, match=r"train-00000|shardline verify") as caught:
        run("train", dataset, tmp_path / "out", *SMOOTH, "--engine", engine)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("flags", "kind", "words"),
    [
        (("--device", "gpu"), ShardlineError, "sees none"),
        (
            ("--model", "small", "--weights", "pretrained"),
            UsageError,
            "small has no pretrained weights",
        ),
    ],
)
def test_what_cannot_be_done_is_refused(dataset, tmp_path, flags, kind, words):
    if "gpu" in flags and tf.config.list_physical_devices("GPU"):
        pytest.skip("this machine has a GPU")
    with pytest.raises(kind, match=words):
        run("train", dataset, tmp_path / "out", *flags)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "flags",
    [
        ("--epochs", 0),
        ("--size", 4),
        ("--learning-rate", "nan"),
        ("--seed", -1),
        ("--weights", "imagenet"),
        ("--tpu", "local", "--device", "cpu"),
    ],
)
def test_wrong_flags_are_wrong_usage(dataset, tmp_path, flags):
    assert flags[0] in cli("train", dataset, tmp_path, *flags, status=2).stderr


def test_hopeless_datasets_are_refused(tmp_path):
    one = colour_dataset(tmp_path / "a", {"red": COLOURS["red"]}, train=1)
    assert "one class" in cli("train", one, tmp_path / "out", status=1).stderr
    assert "dataset itself" in cli("train", one, one, status=2).stderr
    three = colour_dataset(tmp_path / "b", train=1)
    assert "validation" in cli("train", three, tmp_path / "out", "--patience=1", status=2).stderr
