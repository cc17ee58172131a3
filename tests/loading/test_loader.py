"""The native loader."""

import inspect
import multiprocessing
import os
import pickle
import signal
import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import shardline
from support import class_folders, encode, psnr, write

LARGE_PHOTOS = Path("/usr/share/backgrounds")


@pytest.fixture(scope="module", params=[2, 40], ids=["2 shards", "some shards empty"])
def dataset(request, tmp_path_factory):
    root = tmp_path_factory.mktemp("loader")
    source = class_folders(root / "in", {"a": 30, "b": 23})
    shardline.pack(source, root / "ds", split="train=1", shards=request.param)
    return shardline.open(root / "ds")


def same(these, those):
    pairs = zip(these, those, strict=True)
    return all(np.array_equal(a, b) for x, y in pairs for a, b in zip(x, y, strict=True))


def thread_count():
    return len(list(Path("/proc/self/task").iterdir()))


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("hosts", [1, 2, 3, 7, 60])
def test_an_epoch_holds_each_record_once(dataset, hosts, training):
    seen = []
    for host in range(hosts):
        share = {"host": host, "hosts": hosts, "epoch": 0}
        batches = list(dataset.batches("train", 4, 8, training=training, pad=True, **share))
        assert len(batches) == dataset.steps("train", 4, hosts)
        for batch in batches:
            assert batch.images.shape == (4, 8, 8, 3)
            assert not batch.images[~batch.mask].any()
            records = dataset.records("train", batch.ids[batch.mask])
            assert [dataset.classes[i] for i in batch.labels[batch.mask]] == [
                record.filename[0] for record in records
            ]
            seen += batch.ids[batch.mask].tolist()
    assert sorted(seen) == list(range(53))
    assert (seen == sorted(seen)) != training


def test_batches_do_not_depend_on_threads_or_on_where_they_start(dataset):
    def load(**options):
        return list(dataset.batches("train", 5, 16, epoch=0, epochs=3, host=1, hosts=2, **options))

    whole = load(threads=1)
    assert same(whole, load(threads=8))
    assert not same(whole, load(seed=1))
    assert not same(whole[:6], whole[6:12])
    for step in (1, 5, 6, 13, 18, 99):
        assert same(whole[step:], load(start_step=step))


@pytest.mark.parametrize(("augment", "least"), [("light", 0.6), ("imagenet", 0.08)])
def test_random_crops_keep_to_their_bounds(tmp_path, augment, least):
    y, x = np.mgrid[:256, :256].astype(np.uint8)
    write(tmp_path / "in/a/ramps.png", encode(Image.fromarray(np.dstack([x, y, x])), "PNG"))
    shardline.pack(tmp_path / "in", tmp_path / "ds", split="train=1", format="png")

    def spans(**options):
        batches = shardline.open(tmp_path / "ds").batches("train", 1, 64, epochs=300, **options)
        images = np.concatenate([batch.images for batch in batches]).astype(float)
        return (images[:, -1, -1, :2] - images[:, 0, 0, :2]).T * 64 / 63

    width, height = spans(augment=augment)
    area, aspect = abs(width) * height / 256**2, abs(width) / height
    assert least - 0.02 < area.min() < least + 0.05
    assert 0.9 < area.max() < 1.02
    assert 0.73 < aspect.min() < 0.8
    assert 1.25 < aspect.max() < 1.37
    assert 0.4 < np.mean(width < 0) < 0.6
    assert (spans(augment=augment, flip=False)[0] > 0).all()
    assert spans(augment="none") == pytest.approx(224, abs=2)
    assert spans(training=False, eval_crop="full") == pytest.approx(256, abs=2)


def evaluation_psnrs(source, folder):
    shardline.pack(source, folder, split="train=1", as_read=True)
    dataset = shardline.open(folder)
    for batch in dataset.batches("train", 16, 224, training=False):
        records = dataset.records("train", batch.ids[batch.mask])
        for pixels, record in zip(batch.images, records, strict=False):
            photo = Image.open(source / record.filename).convert("RGB")
            side = min(photo.size) * 7 // 8
            x, y = (photo.width - side) // 2, (photo.height - side) // 2
            crop = photo.crop((x, y, x + side, y + side))
            yield psnr(pixels, crop.resize((224, 224), Image.Resampling.BILINEAR))


def test_evaluation_pixels_match_pillow_on_the_flowers(shared_data, tmp_path):
    scores = list(evaluation_psnrs(shared_data / "flowers", tmp_path))
    print(f"{len(scores)} photos: mean {np.mean(scores):.1f} dB, least {min(scores):.1f} dB")
    assert len(scores) == 630
    assert np.mean(scores) >= 40
    assert min(scores) >= 28


def test_evaluation_pixels_match_pillow_on_large_photos(tmp_path):
    (tmp_path / "in/a").mkdir(parents=True)
    for photo in LARGE_PHOTOS.glob("*.jpg"):
        with Image.open(photo) as image:
            if image.width * image.height >= 5e6 and image.getexif().get(274, 1) == 1:
                (tmp_path / "in/a" / photo.name).symlink_to(photo)
                if "progressive" in image.info:  # Only a baseline JPEG gets an index.
                    image.save(tmp_path / "in/a" / f"baseline-{photo.name}", quality=90)
    scores = list(evaluation_psnrs(tmp_path / "in", tmp_path / "ds"))
    print(f"{len(scores)} photos: mean {np.mean(scores):.1f} dB, least {min(scores):.1f} dB")
    assert len(scores) >= 3
    assert np.mean(scores) >= 40
    assert min(scores) >= 28


def test_leaving_a_loop_ends_the_threads(dataset):
    before = thread_count()
    for _ in dataset.batches("train", 8, 64, epochs=None, threads=4):
        assert thread_count() > before
        break
    assert thread_count() <= before + 1  # A joined thread can linger in /proc for an instant.


def test_ctrl_c_interrupts_a_wait(dataset):
    batches = dataset.batches("train", 53, 2000, epochs=None, threads=1)
    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        sum(1 for _ in batches)


def test_a_batch_outlives_its_loader(dataset):
    batches = dataset.batches("train", 4, 32, epochs=3)
    first = next(batches)
    copy = first.images.copy()
    assert sum(1 for _ in batches) == len(batches) - 1
    del batches
    assert np.array_equal(first.images, copy)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_loader_goes_on_after_a_fork(dataset):
    batches = pickle.loads(pickle.dumps(dataset)).batches("train", 4, 8)
    next(batches)
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    child = context.Process(target=lambda: results.put(list(batches)))
    child.start()
    assert same(results.get(timeout=60), list(batches))
    child.join()


@pytest.mark.parametrize(
    "wrong",
    [{"split": "valid"}, {"batch_size": 0}, {"size": 1.5}, {"host": 1}, {"augment": "heavy"}],
)
def test_wrong_arguments_are_refused_at_once(dataset, wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        dataset.batches(**wrong)


def test_numpy_arguments_mean_what_plain_ones_do(dataset):
    plain = {"batch_size": 100, "size": 8, "seed": 3, "epochs": 2, "start_step": 1, "hosts": 2}
    for flip, other in [(False, 0), (True, np.True_)]:
        numpy = {name: np.int8(value) for name, value in plain.items()}
        assert same(
            dataset.batches("train", flip=flip, augment="imagenet", **plain),
            dataset.batches(np.str_("train"), flip=other, augment=np.str_("imagenet"), **numpy),
        )
    assert dataset.records(np.str_("train"), np.uint8([1])) == dataset.records("train", [1])


@pytest.mark.parametrize("odd", ["no", b"x", 1.5, np.nan, [1], np.ones(2), -1, 2**70, object()])
def test_no_argument_leaks_another_error(dataset, odd):
    calls = [
        lambda: shardline.open(dataset.path, outage=odd).records("train", [0]),
        lambda: dataset.records(odd, [0]),
        lambda: dataset.records("train", odd),
        lambda: dataset.records("train", [odd]),
        lambda: dataset.steps("train", 4, odd),
    ]
    for name in list(inspect.signature(dataset.batches).parameters):
        calls.append(lambda name=name: next(dataset.batches(**{"size": 4, name: odd})))
    refused = 0
    for call in calls:
        try:
            call()
        except shardline.UsageError:
            refused += 1
    assert refused >= len(calls) - 5  # Flags take any truth value, and ids what `int` takes.


@pytest.mark.parametrize("path", [None, 3, ["ds"], "\ud800", "{}\0more", "gs://bucket/a\0b"])
def test_what_is_no_path_is_refused(dataset, path):
    with pytest.raises(shardline.UsageError, match="path"):
        shardline.open(path.format(dataset.path) if isinstance(path, str) else path)
