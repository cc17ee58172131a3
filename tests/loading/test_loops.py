"""What a loop gets when it passes nothing special: last batches, epochs and ranks."""

import json
import pickle
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import shardline
from support import class_folders


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("loops")
    for split, count in [("train", 16), ("test", 3)]:
        class_folders(root / "in" / split, {"a": count + 1, "b": count})
    shardline.pack(root / "in", root / "ds")
    return root / "ds"


@pytest.fixture
def dataset(folder):
    return shardline.open(folder)


def content(batches):
    return [(batch.ids.tolist(), batch.images.tobytes()) for batch in batches]


def test_the_last_batch_is_short_unless_it_is_padded(dataset):
    *_, short = dataset.batches("train", 10, 8, epoch=0)
    *_, padded = dataset.batches("train", 10, 8, epoch=0, pad=True)
    assert short.mask.tolist() == [True] * 3
    assert padded.mask.tolist() == [True] * 3 + [False] * 7
    assert all(np.array_equal(a, b[:3]) for a, b in zip(short, padded, strict=True))


@pytest.mark.parametrize("options", [{}, {"order": "elastic"}, {"training": False}])
@pytest.mark.parametrize(("hosts", "batch_size"), [(2, 16), (2, 2), (4, 3), (8, 4), (8, 32)])
def test_every_host_has_an_image_in_every_step(dataset, hosts, batch_size, options):
    def load(host, **more):
        share = {"host": host, "hosts": hosts, "epoch": 1, "epochs": 2}
        return content(dataset.batches("train", batch_size, 8, **share, **options, **more))

    steps, seen = dataset.steps("train", batch_size, hosts), []
    for host in range(hosts):
        batches = load(host)
        assert len(batches) == 2 * steps
        assert all(0 < len(ids) == len(pixels) / 192 <= batch_size for ids, pixels in batches)
        assert load(host, start_step=steps - 1) == batches[steps - 1 :]
        seen += [i for ids, _ in batches for i in ids]
    assert sorted(seen) == sorted([*range(33)] * 2)


@pytest.mark.parametrize(("hosts", "batch_size"), [(2, 1), (8, 4)])
def test_too_few_images_for_that_stop_every_host(dataset, hosts, batch_size):
    for host in (0, hosts - 1):
        with pytest.raises(shardline.UsageError, match="pad=True"):
            dataset.batches("test", batch_size, 8, host=host, hosts=hosts)
        padded = dataset.batches("test", batch_size, 8, host=host, hosts=hosts, pad=True)
        assert len(list(padded)) == dataset.steps("test", batch_size, hosts)


def test_each_call_gives_the_next_epoch_whatever_else_is_read(dataset):
    for epoch in range(3):
        wanted = content(dataset.batches("train", 8, 8, epoch=epoch))
        assert wanted != content(dataset.batches("train", 8, 8, epoch=epoch + 1))
        assert content(dataset.batches("train", 8, 8)) == wanted
        dataset.batches("test", 8, 8)
        dataset.batches("test", 8, 8, training=True)
        dataset.batches("train", 8, 8, training=False)
        dataset.batches("train", 8, 8, host=1, hosts=2)


def test_epochs_go_on_when_arguments_change_and_after_resuming(dataset):
    def load(**options):
        return content(dataset.batches("train", 8, 8, **options))

    assert load(epochs=2) == load(epoch=0, epochs=2)
    assert load(subset=range(9)) == load(epoch=2, subset=range(9))
    assert load(start_step=0) == load(epoch=3)
    assert load(epochs=2, start_step=7) == load(epoch=0, epochs=2)[7:]
    assert load() == load(epoch=2)
    copy = pickle.loads(pickle.dumps(dataset))
    assert content(copy.batches("train", 8, 8)) == load(epoch=3)


def tf_config(role, **cluster):
    addresses = {name: [f"{name}{i}:1" for i in range(count)] for name, count in cluster.items()}
    return {"TF_CONFIG": json.dumps({"cluster": addresses, "task": {"type": role, "index": 0}})}


@pytest.mark.parametrize(
    "variables",
    [
        {"WORLD_SIZE": "2", "RANK": "0"},
        {"SLURM_STEP_NUM_TASKS": "2", "SLURM_NTASKS": "2", "SLURM_PROCID": "0"},
        {"SLURM_NTASKS": "2", "SLURM_PROCID": "1"},
        {"OMPI_COMM_WORLD_SIZE": "2", "OMPI_COMM_WORLD_RANK": "1"},
        tf_config("worker", chief=1, worker=1),
    ],
)
def test_under_a_launcher_a_loop_must_name_its_share(dataset, monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    for method in (dataset.batches, dataset.tf_batches, dataset.tf_dataset):
        for share in ({}, {"hosts": 2}):
            with pytest.raises(shardline.UsageError, match=f"{next(iter(variables))}.*hosts=2"):
                method("train", 8, 8, **share)
    assert len(list(dataset.batches("train", 8, 8, host=1, hosts=2))) == 3
    assert len(list(dataset.batches("train", 8, 8, hosts=1))) == dataset.steps("train", 8) == 5


@pytest.mark.parametrize(
    "variables",
    [
        {"WORLD_SIZE": "1", "RANK": "0"},
        {"WORLD_SIZE": ""},
        {"SLURM_NTASKS": "8", "SLURM_PROCID": "0"},  # A batch script, without srun.
        tf_config("chief", chief=1, ps=2, evaluator=1),
        tf_config("evaluator", worker=2),
        {"TF_CONFIG": "{}"},
    ],
)
def test_a_process_that_works_alone_is_not_stopped(dataset, monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert len(list(dataset.batches("train", 8, 8))) == 5


def test_a_dataloaders_worker_must_name_the_epoch(dataset, monkeypatch):
    data = SimpleNamespace(get_worker_info=lambda: SimpleNamespace(num_workers=2))
    monkeypatch.setitem(sys.modules, "torch.utils.data", data)
    with pytest.raises(shardline.UsageError, match="Pass epoch=N"):
        dataset.batches("train", 8, 8, host=0, hosts=2)
    assert list(dataset.batches("train", 8, 8, host=0, hosts=2, epoch=1))


def test_ranks_that_only_the_framework_knows_count_too(dataset, monkeypatch):
    group = SimpleNamespace(
        is_available=lambda: True, is_initialized=lambda: True, get_world_size=lambda: 4
    )
    monkeypatch.setitem(sys.modules, "torch.distributed", group)
    with pytest.raises(shardline.UsageError, match=r"get_rank\(\), hosts=4"):
        dataset.batches()
