"""Nothing is lost or mixed: crashes, repeats, overwrites and rivals."""

import contextlib
import random
import shutil
import signal
import subprocess
import time

import pytest

from support import PROGRAM, class_folders, cli, cli_json, encode, files_of, picture, write

OPTIONS = ["--shards", "4", "--resize", "32"]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    source = class_folders(tmp_path_factory.mktemp("photos"), {"cat": 60, "dog": 60})
    write(source / "cat/empty.jpg", b"")
    return source


@pytest.fixture(scope="module")
def unbroken(photos, tmp_path_factory):
    dataset = tmp_path_factory.mktemp("unbroken")
    cli("pack", photos, dataset, *OPTIONS)
    return dataset


def start(*arguments):
    return subprocess.Popen(
        [PROGRAM, "pack", *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )


def identities(dataset, pattern="**/*"):
    files = (path for path in dataset.glob(pattern) if path.is_file())
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in files}


def await_files(process, dataset, count):
    def present():
        with contextlib.suppress(FileNotFoundError):
            return len(identities(dataset))
        return 0

    while process.poll() is None and present() < count:
        time.sleep(0.0002)


def test_kill_9_at_any_moment_loses_nothing(photos, unbroken, tmp_path):
    expected = files_of(unbroken)
    total = len(identities(unbroken))
    killed = 0
    for seed in range(300):
        dataset = tmp_path / str(seed)
        with start(photos, dataset, *OPTIONS) as process:
            await_files(process, dataset, random.Random(seed).randrange(total))
            process.kill()
        if (dataset / "manifest.json").exists():
            assert files_of(dataset) == expected
            continue
        assert files_of(dataset).items() <= expected.items()  # No file is ever partial.
        finished = identities(dataset, "*.tfrecord")
        cli("pack", photos, dataset, *OPTIONS)
        assert files_of(dataset) == expected, f"seed {seed}"
        assert finished.items() <= identities(dataset).items()
        if (killed := killed + 1) == 50:
            break
    assert killed == 50


def test_an_unfinished_dataset_says_so(unbroken, tmp_path):
    dataset = shutil.copytree(unbroken, tmp_path / "ds")
    (dataset / "manifest.json").unlink()
    assert "unfinished" in cli("inspect", dataset, status=1).stderr


def test_resuming_redoes_a_damaged_shard_and_one_from_another_build(photos, unbroken, tmp_path):
    dataset = shutil.copytree(unbroken, tmp_path / "ds")
    (dataset / "manifest.json").unlink()
    damaged, old, kept = (dataset / f"train-0000{i}-of-00004.tfrecord" for i in range(3))
    damaged.write_bytes(bytes(damaged.stat().st_size))
    receipt = dataset / "sources/train-00001-of-00004.receipt.json"
    receipt.write_text(receipt.read_text().replace('"build":"', '"build":"old '))
    before = identities(dataset)

    assert "kept from an earlier run" in cli("pack", photos, dataset, *OPTIONS).stderr
    assert files_of(dataset) == files_of(unbroken)
    assert identities(dataset)[old] != before[old]
    assert identities(dataset)[kept] == before[kept]


def test_a_write_that_fails_leaves_no_part_and_resumes(photos, unbroken, tmp_path):
    process = cli("pack", photos, tmp_path, *OPTIONS, status=1, limits=["--fsize=8000"])
    assert "cannot write" in process.stderr
    assert files_of(tmp_path).items() < files_of(unbroken).items()
    cli("pack", photos, tmp_path, *OPTIONS)
    assert files_of(tmp_path) == files_of(unbroken)


def test_ctrl_c_says_how_to_resume(photos, tmp_path):
    with start(photos, tmp_path, "--shards", "3000") as process:
        await_files(process, tmp_path, 1)
        process.send_signal(signal.SIGINT)
        assert "same command" in process.stderr.read()
    assert process.returncode == -signal.SIGINT


def test_packing_again_does_nothing(photos, unbroken):
    before = identities(unbroken)
    assert cli_json("pack", photos, unbroken, *OPTIONS, "--threads", 1)["up_to_date"]
    assert identities(unbroken) == before


def test_packing_again_notices_a_missing_shard(photos, unbroken, tmp_path):
    dataset = shutil.copytree(unbroken, tmp_path / "ds")
    (dataset / "train-00001-of-00004.tfrecord").unlink()
    assert "train-00001" in cli("pack", photos, dataset, *OPTIONS, status=1).stderr
    cli("pack", photos, dataset, *OPTIONS, "--overwrite")
    assert files_of(dataset) == files_of(unbroken)


def test_changed_options_are_refused_by_name(photos, unbroken):
    process = cli("pack", photos, unbroken, "--shards", 4, "--resize", 40, status=1)
    assert "--resize was 32 and is now 40" in process.stderr


def test_changed_inputs_are_refused_by_name(tmp_path):
    source = class_folders(tmp_path / "in", {"a": 10})
    cli("pack", source, tmp_path / "ds")
    write(source / "a/.DS_Store", b"no input")
    cli("pack", source, tmp_path / "ds")

    write(source / "a/new.jpg", encode(picture(1)))
    write(source / "a/0001.jpg", encode(picture(2)))
    (source / "a/0002.jpg").unlink()
    message = cli("pack", source, tmp_path / "ds", status=1).stderr
    for change in ("added: a/new.jpg", "changed: a/0001.jpg", "removed: a/0002.jpg", "--overwrite"):
        assert change in message


@pytest.mark.parametrize("without_sources", [False, True])
def test_overwrite_removes_only_our_files(photos, unbroken, tmp_path, without_sources):
    cli("pack", photos, tmp_path, "--shards", 7)
    if without_sources:
        shutil.rmtree(tmp_path / "sources")
    theirs = {"notes.txt": b"mine", "train-00000-of-00099.tfrecord": b"mine", "index/a": b"mine"}
    for name, content in theirs.items():
        write(tmp_path / name, content)
    cli("pack", photos, tmp_path, *OPTIONS, "--overwrite")
    assert files_of(tmp_path) == files_of(unbroken) | theirs


@pytest.mark.parametrize("name", ["thesis.tex", "manifest.json", "train-00000-of-00001.tfrecord"])
def test_a_folder_of_other_things_is_refused_even_with_overwrite(photos, tmp_path, name):
    write(tmp_path / name, b"{}")
    assert name in cli("pack", photos, tmp_path, "--overwrite", status=1).stderr
    assert list(identities(tmp_path)) == [tmp_path / name]


def test_twin_packs_join_and_rival_packs_do_not_mix(photos, unbroken, tmp_path):
    def race(dataset, *seeds):
        processes = [start(photos, dataset, *OPTIONS, "--seed", seed) for seed in seeds]
        errors = [process.communicate()[1] for process in processes]
        return [process.returncode for process in processes], errors

    statuses, errors = race(tmp_path / "twins", "0", "0", "0")
    assert statuses == [0, 0, 0], errors
    assert files_of(tmp_path / "twins") == files_of(unbroken)

    statuses, errors = race(tmp_path / "rivals", "0", "1")
    assert sorted(statuses) == [0, 1], errors
    cli("pack", photos, tmp_path / "alone", *OPTIONS, "--seed", statuses.index(0))
    assert files_of(tmp_path / "rivals") == files_of(tmp_path / "alone")


def test_a_dataset_inside_its_source_is_no_class(tmp_path):
    class_folders(tmp_path, {"a": 5, "b": 5})
    first = cli_json("pack", tmp_path, tmp_path / "ds")
    assert cli_json("pack", tmp_path, tmp_path / "ds", "--overwrite") == first
    assert first["classes"] == ["a", "b"]
    cli("pack", tmp_path, tmp_path, "--overwrite", status=2)
