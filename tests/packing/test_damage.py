"""Damage is found by `verify` and by the loader, and named by file and offset."""

import shutil

import pytest

import shardline
from support import class_folders, cli, cli_json

SHARD = "train-00001-of-00002.tfrecord"
INDEX = "index/train-00001-of-00002.idx"


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    root = tmp_path_factory.mktemp("damage")
    shardline.pack(class_folders(root / "in", {"a": 20, "b": 20}), root / "ds", shards=2)
    return root / "ds"


@pytest.fixture
def dataset(sound, tmp_path):
    return shutil.copytree(sound, tmp_path / "ds")


def flip(data, position):
    return data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :]


def assert_both_fail(dataset, words):
    assert words in cli("verify", dataset, status=1).stderr
    with pytest.raises(shardline.ShardlineError, match=words):
        list(shardline.open(dataset).batches("train", 4, 8))


def test_a_sound_dataset_verifies(sound):
    assert cli_json("verify", sound, "--decode")["ok"]


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda data, at: flip(data, at + 1), id="length"),
        pytest.param(lambda data, at: flip(data, at + 9), id="length checksum"),
        pytest.param(lambda data, at: flip(data, at + 400), id="payload"),
        pytest.param(lambda data, at: data[: at + 100], id="cut in a record"),
        pytest.param(lambda data, at: data[:at], id="cut between records"),
    ],
)
def test_a_damaged_record(dataset, damage):
    offset = int((dataset / INDEX).read_text().splitlines()[3].split()[0])
    (dataset / SHARD).write_bytes(damage((dataset / SHARD).read_bytes(), offset))
    assert_both_fail(dataset, f"{SHARD} at offset {offset}:")


@pytest.mark.parametrize("file", [SHARD, INDEX])
def test_a_missing_file(dataset, file):
    (dataset / file).unlink()
    assert_both_fail(dataset, f"{file} at offset ")


def test_a_damaged_index(dataset):
    (dataset / INDEX).write_bytes(flip((dataset / INDEX).read_bytes(), 3))
    assert_both_fail(dataset, f"{INDEX} at offset ")


def test_verify_lists_every_damaged_file(dataset):
    with (dataset / SHARD).open("ab") as file:
        file.write(b"more")
    (dataset / "features.json").unlink()
    report = cli_json("verify", dataset, status=1)
    assert not report["ok"]
    assert len(report["problems"]) == 2


def test_a_newer_format_is_refused(dataset):
    manifest = dataset / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"format_version": 1', '"format_version": 2'))
    assert_both_fail(dataset, "Upgrade Shardline")
