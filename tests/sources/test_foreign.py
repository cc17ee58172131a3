"""TFRecords that TensorFlow and TFDS wrote, through `verify`, `inspect` and `pack`."""

import gzip

import numpy as np
import pytest
import tensorflow as tf

import shardline
from foreign import imagenet, write_records
from support import cli, cli_json, contents_of, encode, files_of, picture, rejections, write


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_keys_types_and_counts(tmp_path, compression):
    folder = imagenet(tmp_path / "shards [2012]", compression)
    report = cli_json("verify", folder / "*", "--decode")
    assert (report["files"], report["records"], report["decoded"]) == (4, 24, 23)
    keys = {key.pop("key"): tuple(key.values()) for key in report["keys"]}
    assert keys["image/class/label"] == ("int64", 24, 1, 1)
    assert keys["image/encoded"] == ("bytes", 24, 1, 1)
    assert keys["image/object/bbox/xmin"] == ("float", 24, 1, 3)
    as_the_shell_expands_it = sorted(folder.iterdir())
    assert cli_json("inspect", *as_the_shell_expands_it) == cli_json("inspect", folder / "*")
    assert "1 to 3 values in 24 records" in cli("inspect", folder / "*").stdout


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_damage_is_named_and_stops_a_pack(tmp_path, compression):
    shard = imagenet(tmp_path / "in", compression) / "train-00001-of-00003"
    shard.write_bytes(shard.read_bytes()[:-5])
    report = cli_json("verify", tmp_path / "in/*", status=1)
    assert [problem.split(" at offset ")[0] for problem in report["problems"]] == [str(shard)]
    assert f"{shard} at offset" in cli("pack", tmp_path / "in/*", tmp_path / "ds", status=1).stderr
    assert "no file matches" in cli("verify", tmp_path / "in/test-*", status=1).stderr
    assert "not be a TFRecord" in cli("inspect", write(tmp_path / "x", bytes(99)), status=1).stderr


def test_imagenet_shards_pack_alike_from_anywhere(tmp_path, strict_gcs):
    report = cli_json("pack", imagenet(tmp_path / "plain") / "*", tmp_path / "ds")
    assert report["classes"] == ["n02012849", "n03126707"]
    assert "n02012849 1 is now 0" in report["warnings"][-1]
    assert rejections(tmp_path / "ds") == {"3.JPEG": "missing"}
    assert contents_of(tmp_path / "ds") == {
        f"{i}.JPEG": ("train" if i < 20 else "validation", report["classes"][i % 2])
        for i in range(24)
        if i != 3
    }
    for record in shardline.open(tmp_path / "ds").records("validation", range(4)):
        assert record.encoded == encode(picture(int(record.filename.removesuffix(".JPEG"))))

    packed = imagenet(tmp_path / "gzip", "GZIP")
    shard = packed / "train-00000-of-00003"
    content = gzip.decompress(shard.read_bytes())
    shard.write_bytes(gzip.compress(content[:999]) + gzip.compress(content[999:]))
    for name, arguments in {
        "from-gzip": (packed / "*",),
        "from-bucket": (strict_gcs.upload(tmp_path / "plain", "in") + "/*-of-*",),
        "reusing": (packed / "*", "--reuse", tmp_path / "ds"),
        "on-beam": (packed / "*", "--runner=beam", "--", "--direct_num_workers=1"),
    }.items():
        again = cli_json("pack", arguments[0], tmp_path / name, *arguments[1:])
        assert files_of(tmp_path / name) == files_of(tmp_path / "ds"), name
        assert again["reused"] == (23 if name == "reusing" else 0)


def test_a_tfds_folder_keeps_its_class_ids(tmp_path):
    import tensorflow_datasets as tfds

    names = ["tulip", "daisy", "rose"]
    features = tfds.features.FeaturesDict(
        {"image": tfds.features.Image(), "label": tfds.features.ClassLabel(names=names)}
    )
    for split, labels in {"train": [0, 1, 2, 2], "test": [1, -1]}.items():
        with tf.io.TFRecordWriter(
            str(tmp_path / f"flowers-{split}.tfrecord-00000-of-00001")
        ) as out:
            for i, label in enumerate(labels):
                out.write(
                    features.serialize_example({"image": np.asarray(picture(i)), "label": label})
                )
    features.save_config(str(tmp_path))
    write(tmp_path / "dataset_info.json", b"{}")

    report = cli_json("pack", tmp_path, tmp_path / "ds")
    assert (report["classes"], report["ignored_by_reason"]) == (names, {"unlabelled_test": 1})
    assert report["splits"]["train"]["class_counts"] == [1, 1, 2]
    assert contents_of(tmp_path / "ds")["flowers-test.tfrecord-00000-of-00001#0"] == (
        "test",
        "daisy",
    )
    assert cli_json("inspect", tmp_path)["records"] == 6


def test_other_keys_need_flags(tmp_path):
    rows = [
        {"left": encode(picture(i)), "right": encode(picture(i), "PNG"), "y": i % 12, "id": i}
        for i in range(24)
    ]
    shard = write_records(tmp_path / "data.bin", rows)
    refusal = cli("pack", shard, tmp_path / "ds", status=2).stderr
    assert "Give --image-key one of its keys: id, left, right, y" in refusal
    assert "--label-key" in cli("pack", shard, tmp_path / "ds", "--image-key=left", status=2).stderr
    flags = ("--image-key=left", "--label-key=y", "--name-key=id", "--split=train=1")
    assert cli_json("pack", shard, tmp_path / "ds", *flags)["classes"] == [
        str(i) for i in range(12)
    ]
    assert contents_of(tmp_path / "ds")["22"] == ("train", "10")
