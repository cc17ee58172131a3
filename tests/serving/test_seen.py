"""A score counts only images that the model has never seen."""

import csv
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

import shardline
from shardline._base.errors import ShardlineError
from shardline._serving.evaluation import comparison
from shardline._serving.evaluation.comparison import judge
from shardline._trained_on import TrainedOn
from support import SHARED_DATA, cli, encode, noise_photo, write
from trainer import SMOOTH, run

FLAGS = (*SMOOTH, "--epochs=1", "--batch-size=16")
EDITS = {
    "same": lambda image: image,
    "halved": lambda image: image.resize((image.width // 2, image.height // 2)),
    "grey": lambda image: image.convert("L"),
    "brighter": lambda image: ImageEnhance.Brightness(image).enhance(1.2),
    "mirrored": ImageOps.mirror,
    "quarter": lambda image: image.transpose(Image.Transpose.ROTATE_90),
    "tilted": lambda image: image.rotate(11, Image.Resampling.BILINEAR),
}


def photo(number):
    return noise_photo(number, (160, 120))


def add(folder, numbers, edit="same"):
    for i in numbers:
        write(folder / "ab"[i % 2] / f"{edit}{i}.jpg", encode(EDITS[edit](photo(i)), quality=90))
    return folder


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Its test split has 20 new photos, and four copies of each kind."""
    root = tmp_path_factory.mktemp("seen")
    add(root / "in/train", range(40))
    add(root / "in/test", range(100, 120))
    for number, edit in enumerate(EDITS):
        add(root / "in/test", range(4 * number, 4 * number + 4), edit)
    return root / "out", run("run", root / "in", root / "out", *FLAGS)


def test_copies_are_left_out_and_the_figure_with_them_is_kept(trained, tmp_path):
    out, result = trained
    test = result["metrics"]["test"]
    assert (test["count"], test["seen"], test["all"]["count"]) == (20, 28, 48)
    again = run("evaluate", out, out / "dataset", "--per-image", tmp_path / "each.csv")["test"]
    with (tmp_path / "each.csv").open() as file:
        rows = list(csv.DictReader(file))
    unseen = [int(row["correct"]) for row in rows if row["seen"] == "0"]
    assert test["accuracy"] == again["accuracy"] == np.mean(unseen)
    assert test["all"]["accuracy"] == np.mean([int(row["correct"]) for row in rows])
    assert test["interval"][0] < test["accuracy"] < test["interval"][1]


def test_a_folder_is_scored_without_the_old_dataset(trained, tmp_path):
    out = shutil.copytree(trained[0], tmp_path / "out", ignore=shutil.ignore_patterns("dataset"))
    held = add(add(tmp_path / "held", range(200, 212)), range(5), "quarter")
    test = run("evaluate", out, held)["test"]
    assert (test["count"], test["seen"]) == (12, 5)


def test_there_is_no_number_when_too_few_remain(trained, tmp_path):
    held = add(add(tmp_path / "held", range(200, 202)), range(30), "halved")
    assert run("evaluate", trained[0], held)["test"]["accuracy"] is None
    assert "There is no test score" in cli("evaluate", trained[0], held).stdout


def test_a_mirror_with_another_label_is_another_image(trained, tmp_path):
    for i in range(12):
        write(tmp_path / "held" / "ba"[i % 2] / f"{i}.jpg", encode(ImageOps.mirror(photo(i))))
    assert run("evaluate", trained[0], tmp_path / "held")["test"]["seen"] == 0


def test_a_picture_with_thirty_copies_in_train_is_seen(tmp_path):
    add(tmp_path / "in/train", range(400))
    for quality in range(65, 95):
        write(tmp_path / f"in/train/a/q{quality}.jpg", encode(photo(0), quality=quality))
    write(tmp_path / "in/test/a/0.jpg", encode(photo(0), quality=97))
    cli("pack", tmp_path / "in", tmp_path / "ds")
    dataset = shardline.open(tmp_path / "ds")
    memory = TrainedOn.of_dataset(dataset, dataset.splits["train"].records)
    assert memory.seen_in(dataset, ["test"])["test"].tolist() == [0]


def test_a_model_has_seen_what_the_one_it_started_from_had(trained, tmp_path):
    add(tmp_path / "in/train", range(300, 320))
    add(add(tmp_path / "in/test", range(400, 412)), range(6))
    result = run("run", tmp_path / "in", tmp_path / "out", *FLAGS, "--weights", trained[0])
    assert result["metrics"]["test"]["seen"] == 6


@pytest.mark.parametrize(("taken", "verdict"), [(10, "unclear"), (60, "worse")])
def test_a_new_class_may_take_as_many_images_as_it_finds(trained, monkeypatch, taken, verdict):
    a, b, new = frozenset("a"), frozenset("b"), frozenset("c")
    before = [comparison._Image("test", i, *[(a, b)[i % 2]] * 2) for i in range(220)]
    now = [image._replace(answer=new) for image in before[:taken]] + before[taken:200]
    now += [comparison._Image("test", i, frozenset(), new, True) for i in range(200, 220)]
    answers = [now, before]
    monkeypatch.setattr(comparison, "_answers", lambda *_: answers.pop())
    monkeypatch.setattr(comparison, "_described", lambda *_: [])
    model, dataset = str(trained[0] / "model"), shardline.open(trained[0] / "dataset")
    found = comparison.compare(model, model, dataset)
    assert (found["now_wrong"], found["verdict"]) == (taken, verdict)


def test_damaged_signatures_are_not_trusted(trained, tmp_path):
    out = shutil.copytree(trained[0], tmp_path / "out")
    content = (out / "trained-on.bin").read_bytes()
    write(out / "trained-on.bin", content[:-1] + bytes([content[-1] ^ 1]))
    with pytest.raises(ShardlineError, match="damaged"):
        run("evaluate", out, out / "dataset")
    (out / "trained-on.bin").unlink()
    assert run("evaluate", out, out / "dataset")["test"]["seen"] == 28


def share_of_worse(images, only_first, only_second):
    """`only_first` is the chance of an image that the first model alone gets right."""
    chances = [only_second, only_first, 1 - only_first - only_second]
    draws = np.random.default_rng(0).multinomial(images, chances, 2000)
    return np.mean([judge(gained, lost, images).verdict == "worse" for gained, lost, _ in draws])


@pytest.mark.parametrize("images", [5, 20, 100, 1000])
@pytest.mark.parametrize("disagreement", [0.02, 0.1, 0.4])
def test_an_equal_model_is_seldom_called_worse(images, disagreement):
    assert share_of_worse(images, disagreement / 2, disagreement / 2) <= 0.05


@pytest.mark.parametrize("only_second", [0, 0.03, 0.085])  # The last: 90% and 85%, independently.
def test_five_points_worse_on_a_thousand_images_shows(only_second):
    assert share_of_worse(1000, only_second + 0.05, only_second) >= 0.9


@pytest.fixture
def made(tmp_path, monkeypatch):
    def make(case):
        script = SHARED_DATA.parent / f"cases/made/{case}.py"
        if not script.exists():
            pytest.skip("needs ../shared/cases")
        monkeypatch.chdir(tmp_path)
        subprocess.run([sys.executable, script], check=True)

    return make


def test_an_audit_never_empties_a_mirrored_class(made, tmp_path):
    made("audit-mirror-classes")
    cli("pack", "in", "ds")
    cli("audit", "ds", "--write-exclusions", "drop.txt")
    cli("pack", "in", "clean", "--exclude", "drop.txt")
    train = json.loads((tmp_path / "clean/manifest.json").read_text())["splits"]["train"]
    assert min(train["class_counts"]) >= 20


def test_turned_copies_under_other_names_are_seen(made, tmp_path):
    made("roboflow-augmented-copies")
    for number, path in enumerate(sorted(tmp_path.glob("in/train/*/*"))):
        path.rename(path.with_name(f"{number}.jpg"))
    held = run("run", "in/train", "out", *FLAGS)["metrics"]["test"]
    assert held["seen"] >= 0.85 * held["all"]["count"]
