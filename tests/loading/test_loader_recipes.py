"""Epochs, shapes, policies, the elastic order, subsets and sampling."""

import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

import shardline
from shardline.loading import allows_elastic
from support import ROOT, class_folders, encode, picture, psnr, write


@pytest.fixture(scope="module")
def skewed(tmp_path_factory):
    root = tmp_path_factory.mktemp("skewed")
    source = class_folders(root / "in", {"common": 300, "rare": 3})
    shardline.pack(source, root / "ds", split="train=1", shards=3)
    return shardline.open(root / "ds")


def joined(dataset, batch_size=16, hosts=1, **options):
    """The global batches end to end, as one `Batch`."""
    options = {"epoch": 0, "pad": True} | options
    shares = [
        list(dataset.batches("train", batch_size // hosts, 8, host=host, hosts=hosts, **options))
        for host in range(hosts)
    ]
    batches = [batch for step in zip(*shares, strict=True) for batch in step]
    return shardline.Batch(*map(np.concatenate, zip(*batches, strict=True)))


def same(these, those, skipped=0):
    return all(np.array_equal(a[skipped:], b) for a, b in zip(these, those, strict=True))


def test_an_epoch_by_number_is_that_epoch_of_a_longer_call(skewed):
    assert same(joined(skewed, epochs=3), joined(skewed, epoch=2, start_step=1), 304 * 2 + 16)


@pytest.mark.parametrize("order", ["static", "elastic"])
def test_drop_remainder_leaves_no_padding(skewed, order):
    epochs = joined(skewed, hosts=2, epochs=2, drop_remainder=True, order=order)
    assert epochs.mask.all()
    assert len(epochs.mask) == 2 * 16 * skewed.steps("train", 8, 2, drop_remainder=True) == 576


@pytest.mark.parametrize("options", [{}, {"sample": "balanced"}, {"subset": range(0, 303, 2)}])
def test_elastic_batches_are_the_same_on_any_hosts_and_threads(skewed, options):
    options = options | {"order": "elastic", "epochs": 2, "policy": "trivial", "erase": 0.5}
    whole = joined(skewed, 24, threads=1, **options)
    for hosts in (1, 2, 4, 8):
        assert same(whole, joined(skewed, 24, hosts, threads=3, **options))
    assert same(whole, joined(skewed, 24, 4, start_step=5, **options), 5 * 24)
    assert [allows_elastic(24, hosts) for hosts in (3, 8, 16)] == [False, True, False]


def test_policies_change_pixels_but_not_crops(skewed):
    plain = joined(skewed)
    for options in ({"policy": "trivial"}, {"erase": 0.5}):
        untouched = (joined(skewed, **options).images == plain.images).all(axis=(1, 2, 3))
        assert 0.03 < untouched.mean() < 0.7
    assert not same(plain, joined(skewed, policy="rand"))
    assert same(joined(skewed, training=False), joined(skewed, training=False, policy="rand"))


@pytest.mark.parametrize("order", ["static", "elastic"])
@pytest.mark.parametrize(("sample", "share"), [("balanced", 1 / 2), ("sqrt", 1 / 11)])
def test_sampling_gives_each_class_its_share(skewed, order, sample, share):
    epoch = joined(skewed, hosts=8, order=order, sample=sample)
    assert epoch.mask.sum() == 303
    assert epoch.labels.sum() == pytest.approx(303 * share, abs=1)
    crops = {image.tobytes() for image in epoch.images[epoch.labels == 1]}
    assert len(crops) > 0.8 * epoch.labels.sum()


def test_weights_and_subsets_choose_records(skewed):
    def drawn(**options):
        epoch = joined(skewed, hosts=2, **options)
        return Counter(epoch.ids[epoch.mask].tolist())

    assert drawn(sample=[2, 1] + [0] * 301) == {0: 202, 1: 101}
    assert drawn(subset=0.1) == drawn(subset=0.1, epoch=4) == Counter(range(30))
    assert drawn(subset=[302, 7, 150]) == Counter([7, 150, 302])


def test_sampling_needs_nothing_that_the_first_release_did_not_write(tmp_path):
    dataset = shardline.open(
        shutil.copytree(ROOT / "tests/fixtures/version1/dataset", tmp_path / "d")
    )
    epoch = joined(dataset, sample="balanced")
    assert np.ptp(np.bincount(epoch.labels[epoch.mask], minlength=3)) <= 1


def test_labels_come_from_the_receipts_so_that_an_epoch_reads_the_split_once(skewed, strict_gcs):
    remote = shardline.open(strict_gcs.upload(skewed.path, "ds"))
    assert same(joined(remote, sample="balanced"), joined(skewed, sample="balanced"))
    blocks = [r for r in strict_gcs.server.requests if r.path.endswith(".tfrecord")]
    ranges = [map(int, r.headers["range"].removeprefix("bytes=").split("-")) for r in blocks]
    read = sum(last + 1 - first for first, last in ranges)
    assert 0 < read <= sum(shard.size for shard in skewed.splits["train"].files)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda receipt: None,
        lambda receipt: "{",
        lambda receipt: json.dumps(receipt | {"labels": 7}),
        lambda receipt: json.dumps(receipt | {"labels": receipt["labels"][2:]}),
        lambda receipt: json.dumps(receipt | {"labels": "1 " * receipt["records"]}),
        lambda receipt: json.dumps(receipt | {"labels": "2 " + receipt["labels"][2:]}),
        lambda receipt: json.dumps(
            receipt | {"labels": receipt["labels"][-2::-1] + " ", "crc32c": 0}
        ),
    ],
    ids=["gone", "cut", "type", "short", "counts", "class", "stale"],
)
def test_a_receipt_that_cannot_be_trusted_changes_nothing(skewed, tmp_path, spoil):
    copy = Path(shutil.copytree(skewed.path, tmp_path / "ds"))
    receipts = list(copy.glob("sources/train-*.json"))
    assert len(receipts) == 3
    for receipt in receipts:
        text = spoil(json.loads(receipt.read_text()))
        receipt.unlink() if text is None else receipt.write_text(text)
    assert same(joined(shardline.open(copy), sample="balanced"), joined(skewed, sample="balanced"))


def test_a_record_counts_under_its_rarest_label(tmp_path):
    class_folders(tmp_path, {"x": 9})
    rows = [f"TRAIN,x/{i:04}.jpg,sky{',sun' * (i == 0)}\n" for i in range(9)]
    shardline.pack(write(tmp_path / "labels.csv", "".join(rows).encode()), tmp_path / "ds")
    epoch = joined(shardline.open(tmp_path / "ds"), sample="balanced")
    assert epoch.labels[:, 1].sum() == pytest.approx(9 / (1 + 8 / 9), abs=1)


@pytest.mark.parametrize(
    "wrong",
    [
        {"subset": [1, 1]},
        {"subset": [303]},
        {"subset": 0},
        {"sample": [1.0]},
        {"sample": [0] * 303},
        {"sample": "balanced", "training": False},
        {"order": "elastic", "hosts": 3},
        {"drop_remainder": True, "batch_size": 304},
    ],
)
def test_what_cannot_be_done_is_refused_at_once(skewed, wrong):
    with pytest.raises(shardline.UsageError, match=next(iter(wrong))):
        skewed.batches(**wrong)


def test_padding_matches_pillow(tmp_path):
    photo = picture(0, (80, 40))
    write(tmp_path / "in/a/1.png", encode(photo, "PNG"))
    shardline.pack(tmp_path / "in", tmp_path / "ds", split="train=1", format="png")
    dataset = shardline.open(tmp_path / "ds")
    for height, width in [(32, 24), (10, 40)]:
        (batch,) = dataset.batches("train", 1, (height, width), training=False, eval_crop="pad")
        assert psnr(batch.images[0], ImageOps.pad(photo, (width, height), Image.BILINEAR)) > 40


@pytest.mark.parametrize("eval_crop", ["center", "pad"])
def test_the_tf_engine_agrees_on_shapes_and_shares(skewed, eval_crop):
    options = {"training": False, "eval_crop": eval_crop, "subset": 0.1, "drop_remainder": True}
    theirs = skewed.tf_batches("train", 8, (24, 14), engine="tf", **options)
    for a, b in zip(skewed.batches("train", 8, (24, 14), **options), theirs, strict=True):
        assert np.array_equal(a.ids, b.ids)
        assert psnr(a.images, b.images) > 40


@pytest.mark.parametrize("engine", ["native", "tf"])
def test_tensorflow_takes_an_epoch_by_number(skewed, engine):
    def images(**options):
        batches = skewed.tf_batches("train", 8, (12, 4), engine=engine, subset=0.05, **options)
        return np.concatenate([batch.images for batch in batches])

    assert np.array_equal(images(epoch=0, epochs=2)[16:], images(epoch=1))


def test_an_elastic_host_knows_its_length(skewed):
    for host in range(2):
        pairs = skewed.tf_dataset("train", 24, 8, order="elastic", host=host, hosts=2)
        assert len(pairs) == len(list(pairs)) == 7


def test_the_tf_engine_says_what_it_cannot_do(skewed):
    asked = {"policy": "rand", "erase": 0.1, "order": "elastic", "subset": [1], "sample": "sqrt"}
    for name, value in asked.items():
        with pytest.raises(shardline.UsageError, match=f'{name}.*engine="native"'):
            skewed.tf_dataset(engine="tf", **{name: value})
