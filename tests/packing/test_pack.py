"""Packing: what goes where, and what the summary says."""

import json
import os
import pty
import re
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from PIL import Image

import shardline
from support import (
    PROGRAM,
    attempt,
    class_folders,
    cli,
    cli_json,
    encode,
    files_of,
    picture,
    rejections,
    write,
)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    counts = {"cat": 300, "dog": 200, "emu": 100}
    return class_folders(tmp_path_factory.mktemp("photos"), counts, size=(24, 16))


def records_of(path, split):
    dataset = shardline.open(path)
    return dataset.records(split, range(dataset.splits[split].records))


def split_of_each(path):
    return {
        r.filename: name for name in shardline.open(path).splits for r in records_of(path, name)
    }


def test_every_input_is_accounted_for(tmp_path):
    source = class_folders(tmp_path / "in", {"cat": 10, "dog": 10})
    write(source / "cat/broken.jpg", b"\xff\xd8\xff\xe0 not really")
    write(source / "dog/Thumbs.db", b"junk")
    report = cli_json("pack", source, tmp_path / "ds", "--split", "train=1")
    counts = {key: report[key] for key in ("listed", "packed", "rejected", "ignored")}
    assert counts == {"listed": 22, "packed": 20, "rejected": 1, "ignored": 1}
    assert report["classes"] == ["cat", "dog"]
    assert list(rejections(tmp_path / "ds")) == ["cat/broken.jpg"]
    assert cli_json("inspect", tmp_path / "ds").items() <= report.items()

    lines = (tmp_path / "ds/sources/train-00000-of-00001.jsonl").read_text().splitlines()
    assert Counter(json.loads(line)["outcome"] for line in lines) == {"packed": 20, "rejected": 1}


@pytest.mark.parametrize("options", [[], ["--resize", 8], ["--resize", 8, "--format", "png"]])
def test_threads_do_not_change_a_byte(photos, tmp_path, options):
    for threads in (1, 8):
        cli("pack", photos, tmp_path / str(threads), "--shards", 3, "--threads", threads, *options)
    assert files_of(tmp_path / "1") == files_of(tmp_path / "8")


def test_each_shard_has_the_class_mix(photos, tmp_path):
    shardline.pack(photos, tmp_path, shards=4, split="train=1")
    labels = [record.labels[0] for record in records_of(tmp_path, "train")]
    lengths = [shard.records for shard in shardline.open(tmp_path).splits["train"].files]
    assert len(lengths) == 4
    for shard in np.split(labels, np.cumsum(lengths)[:-1]):
        assert np.bincount(shard) / len(shard) == pytest.approx([3 / 6, 2 / 6, 1 / 6], abs=0.12)
        assert np.mean(np.diff(shard) != 0) > 0.45  # Nor is a shard sorted inside.


def test_adding_images_moves_none_between_splits(photos, tmp_path):
    fewer = class_folders(tmp_path / "fewer", {"cat": 100, "dog": 50}, size=(24, 16))
    for source, name, seed in [(fewer, "before", 0), (photos, "after", 0), (photos, "other", 1)]:
        shardline.pack(source, tmp_path / name, seed=seed)
    before, after, other = (split_of_each(tmp_path / n) for n in ("before", "after", "other"))
    assert before.items() <= after.items()
    assert after != other
    assert Counter(after.values()) == pytest.approx(
        {"train": 480, "validation": 60, "test": 60}, abs=25
    )


def test_stratify_gives_exact_shares(photos, tmp_path):
    splits = cli_json("pack", photos, tmp_path, "--stratify", "--shards", 2)["splits"]
    assert splits["train"]["class_counts"] == [240, 160, 80]
    assert splits["validation"]["class_counts"] == splits["test"]["class_counts"] == [30, 20, 10]


def test_a_group_stays_in_one_split(photos, tmp_path):
    cli("pack", photos, tmp_path, "--group-by-path", r"/(\d{3})\d\.jpg")
    splits = {}
    for name, split in split_of_each(tmp_path).items():
        splits.setdefault(name[4:7], set()).add(split)
    assert len(splits) == 30
    assert all(len(found) == 1 for found in splits.values())
    assert len(set.union(*splits.values())) > 1


def test_named_splits_are_kept_unless_split_divides_train(tmp_path):
    source = class_folders(tmp_path / "in", {"train/a": 20, "train/b": 20, "test/b": 5})
    process = cli("pack", source, tmp_path / "kept", "--json")
    splits = json.loads(process.stdout)["splits"]
    assert {name: s["class_counts"] for name, s in splits.items()} == {
        "train": [20, 20],
        "test": [0, 5],
    }
    assert "missing from the test split: a" in process.stderr

    shares = {"train": 0.75, "validation": 0.25}
    divided = shardline.pack(source, tmp_path / "divided", split=shares, stratify=True)["splits"]
    assert {name: s["records"] for name, s in divided.items()} == {
        "train": 30,
        "validation": 10,
        "test": 5,
    }


def test_a_class_file_fixes_the_order(photos, tmp_path):
    order = write(tmp_path / "classes.txt", b"emu\nyak\ncat\ndog\n")
    assert cli_json("pack", photos, tmp_path / "ds", "--classes", order)["classes"][1] == "yak"
    for record in records_of(tmp_path / "ds", "test"):
        assert record.labels == [{"emu": 0, "cat": 2, "dog": 3}[record.filename[:3]]]

    order.write_text("cat\ndog\n")
    assert "emu" in cli("pack", photos, tmp_path / "no", "--classes", order, status=1).stderr


def test_resize_shrinks_the_shorter_side_and_never_enlarges(tmp_path):
    write(tmp_path / "in/a/big.jpg", encode(picture(0, (300, 200))))
    small = write(tmp_path / "in/a/small.jpg", encode(picture(1, (60, 40))))
    cli("pack", tmp_path / "in", tmp_path / "ds", "--resize", 100, "--split", "train=1")
    cli("inspect", tmp_path / "ds", "--extract", tmp_path / "out")
    assert Image.open(tmp_path / "out/train/a/big.jpg").size == (150, 100)
    assert (tmp_path / "out/train/a/small.jpg").read_bytes() == small.read_bytes()


def test_a_split_whose_images_are_all_bad_is_left_out(tmp_path):
    source = class_folders(tmp_path / "in", {"train/a": 3})
    write(source / "test/a/empty.jpg", b"")
    assert "test split has no images" in cli("pack", source, tmp_path / "ds").stderr
    assert list(shardline.open(tmp_path / "ds").splits) == ["train"]
    assert not list((tmp_path / "ds").glob("test*"))
    cli("verify", tmp_path / "ds")


def test_an_empty_train_split_is_an_error(tmp_path):
    source = class_folders(tmp_path / "in", {"test/a": 3})
    write(source / "train/a/empty.jpg", b"")
    assert "train split is empty" in cli("pack", source, tmp_path / "ds", status=1).stderr
    assert not (tmp_path / "ds/manifest.json").exists()


@pytest.mark.parametrize(
    ("good", "bad", "stops"),
    [(60, 20, False), (60, 21, True), (10, 20, True), (10, 6, True), (10, 5, False)],
)
def test_too_many_rejections_stop_the_job_until_allowed(tmp_path, good, bad, stops):
    source = class_folders(tmp_path / "in", {"a": good}, size=(16, 16))
    for i in range(bad):
        write(source / f"a/bad{i}.jpg", b"")
    result = attempt("pack", source, tmp_path / "ds")
    assert ("--max-rejected" in result.get("error", "")) == stops
    assert (cli_json(*result["try"][0]) if stops else result)["rejected"] == bad


def test_a_dry_run_writes_nothing_and_predicts_the_real_one(photos, tmp_path):
    text = cli("pack", photos, tmp_path / "ds", "--dry-run").stdout
    assert "cat, dog, emu" in text
    assert "into 1 shard" in text
    planned = cli_json("pack", photos, tmp_path / "ds", "--dry-run")
    assert not (tmp_path / "ds").exists()
    for name, split in cli_json("pack", photos, tmp_path / "ds")["splits"].items():
        assert planned["splits"][name]["records"] == split["records"]


@pytest.mark.parametrize(
    "flags",
    [
        "--split train=0.5",
        "--split trian=1",
        "--split test=1",
        "--resize 0",
        "--resize big",
        "--format gif",
        "--quality 101",
        "--shards -1",
        "--max-rejected 5",
        "--stratify --group-by-path x",
        "--no-such-flag",
    ],
)
def test_wrong_usage_exits_2_naming_the_flag(photos, tmp_path, flags):
    process = cli("pack", photos, tmp_path / "ds", *flags.split(), status=2)
    assert flags.split()[0] in process.stderr
    assert not (tmp_path / "ds").exists()


def test_python_refuses_an_unknown_option(photos, tmp_path):
    with pytest.raises(shardline.UsageError, match="rezise"):
        shardline.pack(photos, tmp_path, rezise=256)


def test_flags_win_over_the_config_file(photos, tmp_path):
    config = tmp_path / "shardline.toml"
    config.write_text(
        "seed = 3  # for every command\nepochs = 2\n"
        "[pack]\nshards = 2\nquality = 70\nstratify = true\noverwrite = false\n"
        "split = { train = 0.5, test = 0.5 }\n"
    )
    options = cli_json("pack", photos, tmp_path / "ds", "--config", config, "--shards", 3)[
        "options"
    ]
    assert [options[key] for key in ("seed", "shards", "quality", "stratify")] == [3, 3, 70, True]
    assert options["split"] == {"train": 0.5, "validation": 0, "test": 0.5}

    config.write_text("\nrezise = 2\n")
    process = cli("pack", photos, tmp_path / "no", "--config", config, "--json", status=2)
    assert "line 2" in json.loads(process.stdout)["error"]


def test_progress_is_redrawn_only_on_a_terminal(tmp_path):
    photo = encode(picture(0, (2000, 1500)))
    for i in range(12):
        write(tmp_path / f"in/a/{i}.jpg", photo)
    arguments = ["--resize", "1400", "--format", "png", "--threads", "1"]
    plain = cli("pack", tmp_path / "in", tmp_path / "plain", "--resize", 100).stderr
    assert "Packing: 12 in" in plain
    assert "\x1b" not in plain

    screen, terminal = pty.openpty()
    command = [PROGRAM, "pack", tmp_path / "in", tmp_path / "ds", *arguments]
    with subprocess.Popen(command, stderr=terminal, env={**os.environ, "TERM": "xterm"}) as process:
        os.close(terminal)
        seen = b""
        while not re.search(rb"\rPacking: \d+ of 12 \(\d+%\), \d+/s, \S+ left", seen):
            seen += os.read(screen, 4096)  # Fails once the program has ended.
        process.kill()
    os.close(screen)


def test_importing_shardline_loads_neither_tensorflow_nor_beam():
    code = "import sys, shardline; print({'tensorflow', 'apache_beam'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
