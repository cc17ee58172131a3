"""`audit --deep` and `pack --relabel`. The backbone here sees only an image's mean colour."""

import keras
import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps
from test_audit_page import HOSTILE, browser  # noqa: F401

import shardline
from shardline._training.audit import labels, neighbours
from shardline._training.features.listing import Labels
from shardline._training.features.table import Table
from support import ROOT, cli, cli_json, contents_of, encode, write

COLOURS = {"blue": (50, 50, 190), "green": (50, 190, 50), HOSTILE: (190, 50, 50)}
EDITS = {
    "cropped": lambda image: image.crop((12, 4, 89, 81)),
    "shifted": lambda image: image.crop((8, 6, 96, 96)),
    "turned": lambda image: image.rotate(5, Image.Resampling.BICUBIC).crop((4, 4, 92, 92)),
    "contrasted": lambda image: ImageEnhance.Contrast(image).enhance(1.03).resize((32, 32)),
    "mirrored": lambda image: ImageOps.mirror(image.crop((0, 9, 84, 96))),
}
WRONG = {"train/blue/wrong.png": "green", f"test/green/={HOSTILE}.png": HOSTILE}


@shardline.pretrained
def mean_colour(num_classes, size):
    layers = [keras.layers.Rescaling(1 / 64, -2), keras.layers.GlobalAveragePooling2D()]
    return keras.Sequential(
        [keras.Input((size, size, 3)), *layers, keras.layers.Dense(num_classes)]
    )


def texture(seed, colour):
    random = np.random.default_rng(seed)
    grain = Image.fromarray(random.normal(0, 16, (20, 20)).astype("f")).resize(
        (96, 96), Image.Resampling.BICUBIC
    )
    pixels = np.asarray(grain)[..., None] + colour + random.uniform(-25, 25, 3)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("deep")
    images = {
        f"{'test' if i < 4 else 'train'}/{name}/{i}.png": texture([n, i], colour)
        for n, (name, colour) in enumerate(COLOURS.items())
        for i in range(30)
    }
    for i, (name, edit) in enumerate(EDITS.items(), 3):
        images[f"train/blue/{name}.png"] = edit(
            images[f"{'test' if i < 4 else 'train'}/blue/{i}.png"]
        )
    images |= {path: texture([8, i], COLOURS[name]) for i, (path, name) in enumerate(WRONG.items())}
    images["train/green/screen.png"] = texture(9, (220, 220, 220))
    for path, image in images.items():
        write(root / "in" / path, encode(image, "PNG"))
    shardline.pack(root / "in", root / "ds", format="png")
    return root


def audit(root, dataset="ds", **flags):
    model = {"model": "test_audit_deep:mean_colour", "size": 8, "features": root / "features"}
    return shardline.audit(root / dataset, deep=True, **model, **flags)


def test_it_finds_each_planted_fault_and_nothing_else(root):
    found = audit(root)
    assert {row["path"]: row["suggested"] for row in found["mislabelled"]} == WRONG
    assert {(row["split"], row["label"]) for row in found["mislabelled"]} == {
        ("train", "blue"),
        ("test", "green"),
    }
    copies = {pair["paths"][1].split("/")[2][:-4]: pair["leak"] for pair in found["similar"]}
    assert copies == {name: name == "cropped" for name in EDITS}
    for key in ("mislabelled", "similar"):
        assert found[key] == sorted(found[key], key=lambda row: -row["score"])
    assert [row["path"] for row in found["outliers"]] == ["train/green/screen.png"]
    assert (found["alike_classes"], found["totals"]["leaks"]) == ([], 1)
    plain = shardline.audit(root / "ds")
    assert "similar" not in plain
    assert plain["totals"]["leaks"] == 0


def test_failing_and_excluding_cover_the_new_findings(root, tmp_path):
    with pytest.raises(shardline.ShardlineError, match=r"leaks: 1 .* outliers: 1 "):
        audit(root, fail_on=["leaks", "outliers"], write_exclusions=tmp_path / "drop.txt")
    shardline.pack(
        root / "in", root / "less", format="png", exclude=tmp_path / "drop.txt", reuse=root / "ds"
    )
    left = audit(root, "less", fail_on=["leaks", "similar", "outliers"])
    assert [row["split"] for row in left["mislabelled"]] == ["test"]
    assert "needs --deep" in cli("audit", root / "ds", "--fail-on=similar", status=2).stderr


def test_the_program_prints_them_and_fails_as_asked(root, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(root / "cache"))
    monkeypatch.setenv("PYTHONPATH", f"{ROOT}/tests/auditing:{ROOT}/tests/helpers")
    flags = ("--deep", "--model=test_audit_deep:mean_colour", "--size=8", "--fail-on=mislabelled")
    ended = cli("audit", root / "ds", *flags, status=1)
    assert "train/blue/wrong.png (train): green, not blue?" in ended.stdout
    assert "error: --fail-on mislabelled: 2" in ended.stderr
    assert list(root.glob("cache/shardline/features/*/*.npz"))


def test_accepting_in_a_browser_and_repacking_mends_the_labels(root, browser, tmp_path):  # noqa: F811
    page, faults = browser.new_page(), []
    page.on("pageerror", faults.append)
    page.on("console", faults.append)

    def accept_and_repack(dataset, path, dismiss=None):
        audit(root, dataset, html=tmp_path / f"{dataset}.html")
        page.goto((tmp_path / f"{dataset}.html").as_uri())
        assert "come from a model" in page.inner_text("body")
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.is_disabled("#save")
        for name in filter(None, (path, dismiss)):
            page.locator(".suspect", has_text=name).get_by_text("Accept").click()
        if dismiss:
            page.locator(".suspect", has_text=dismiss).get_by_text("Dismiss").click()
        with page.expect_download() as download:
            page.click("#save")
        download.value.save_as(file := tmp_path / f"{dataset}.jsonl")
        report = cli_json(
            "pack",
            root / "in",
            root / f"{dataset}2",
            "--format=png",
            "--relabel",
            file,
            "--reuse",
            root / dataset,
        )
        assert (report["reused"], report["warnings"]) == (report["packed"], [])
        return [row["path"] for row in audit(root, f"{dataset}2")["mislabelled"]]

    first, second = WRONG
    assert accept_and_repack("ds", first, dismiss=second) == [second]
    assert accept_and_repack("ds2", second) == []
    assert page.title() == "Shardline audit"
    assert faults == []


@pytest.mark.parametrize(
    "data",
    [
        b"path,label\ntrain/blue/wrong.png,green\n",
        "path;label\r\n.\\train\\blue\\wrong.png;green\r\n".encode("utf-16"),
        b'{"path": "train/blue/wrong.png", "label": "blue"}\n'
        b'{"path": "train/blue/wrong.png", "label": "green"}',
    ],
)
def test_any_label_file_relabels(root, tmp_path, data):
    cli(
        "pack",
        root / "in",
        tmp_path / "ds",
        "--format=png",
        "--relabel",
        write(tmp_path / "new.txt", data),
    )
    before, after = contents_of(root / "ds"), contents_of(tmp_path / "ds")
    assert [name for name in before if before[name] != after[name]] == ["train/blue/wrong.png"]


def test_a_file_without_new_labels_is_refused(root, tmp_path):
    file = tmp_path / "new.csv"
    for nothing in (b"", b"\n", b"\xef\xbb\xbf\r\n", b",,\n", b"path,label\n"):
        write(file, nothing)
        refused = cli("pack", root / "in", tmp_path / "ds", "--relabel", file, status=1)
        assert "names no image" in refused.stderr
    write(file, b"path,label\ntrain/blue/wrong.png,\ntrain/blue/4.png,blue\n")
    assert (
        "use --exclude"
        in cli("pack", root / "in", tmp_path / "ds", "--relabel", file, status=1).stderr
    )


def test_run_mentions_them_and_audit_shares_its_features(root, tmp_path, capsys):
    result = shardline.run(
        root / "in", tmp_path, model=mean_colour, size=8, head_only=True, format="png"
    )
    assert (result["audit"]["leaks"], result["audit"]["mislabelled"]) == (1, 2)
    assert 'href="run-audit.html"' in (tmp_path / "report.html").read_text()
    assert "train/blue/wrong.png" in (tmp_path / "run-audit.html").read_text()
    assert "<script>" not in (tmp_path / "report.html").read_text()
    shardline.audit(tmp_path / "dataset", deep=True, model="test_audit_deep:mean_colour", size=8)
    assert "and 0 to compute" in capsys.readouterr().err


def table_of(features, label_lists, classes, multi_label=False):
    starts = np.cumsum([0, *map(len, label_lists)])
    table = Table(
        Labels(np.concatenate(label_lists).astype(np.int32), starts, classes, multi_label),
        features.shape[1],
    )
    table.write(np.arange(len(features)), features)
    return table


def test_several_labels_an_image():
    random = np.random.default_rng(0)
    truth = random.random((400, 4)) < 0.3
    given = truth.copy()
    given[[5, 50, 250], [0, 1, 2]] ^= True
    table = table_of(
        truth + random.normal(0, 0.1, truth.shape), list(map(np.flatnonzero, given)), 4, True
    )
    suspects, _ = labels.review(table)
    assert {s.record: s.suggested for s in suspects} == {
        i: np.flatnonzero(truth[i]).tolist() for i in (5, 50, 250)
    }


def test_two_names_for_one_class_are_a_pair_whatever_their_sizes():
    random = np.random.default_rng(0)
    given = random.choice(4, 600, p=[0.3, 0.3, 0.33, 0.07])
    features = np.eye(8)[np.minimum(given, 2)] + random.normal(0, 0.1, (600, 8))
    suspects, alike = labels.review(table_of(features, given[:, None], 4))
    assert ([row[:2] for row in alike], suspects) == ([(2, 3)], [])


@pytest.mark.parametrize("count", [1, 3, 6000])
def test_the_search_finds_close_features_among_any_number(count):
    random = np.random.default_rng(0)
    features = random.normal(size=(count, 24))
    features[1::100] = features[: count - 1 : 100] + random.normal(0, 0.05, (1, 24))
    pairs = neighbours.nearest_pairs(table_of(features, np.zeros((count, 1)), 1)).tolist()
    assert all([i - 1, i] in pairs for i in range(1, count, 100))
    assert len(pairs) <= 6 * count
