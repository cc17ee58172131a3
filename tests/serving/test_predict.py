"""`predict` for many images."""

import contextlib
import csv
import itertools
import json
import os
import re
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import shardline
from cloud_support import PLACE, shardline_here
from shardline._base.console import say
from shardline._base.progress import Progress
from shardline._serving.network import Answers, Network
from shardline._serving.prediction import inputs, shards
from shardline._serving.prediction.predictor import Predictor, Settings
from shardline._storage.folders import Folder, open_folder
from shardline._storage.lock import lock_output
from support import ROOT, cli, cli_json, encode, picture, write
from trainer import COLOURS, SMOOTH, Child, colour_dataset, run, tinted

OLD_MODEL = ROOT / "tests/fixtures/version2/model"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("predict")
    dataset = colour_dataset(root, train=12, test=6)
    run("train", dataset, root / "out", *SMOOTH, "--epochs", 2, "--batch-size", 8)
    write(root / "images/test/red/empty.jpg", b"")
    return root


def rows_in(folder):
    files = sorted(folder.glob("predictions-*"))
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


def test_a_label_file_and_a_dataset_give_the_answers_of_the_files(root):
    def by_name(*arguments):
        rows = run("predict", root / "out", *arguments)["predictions"]
        return {row["path"].rpartition("test/")[2]: row.get("probability") for row in rows}

    expected = by_name(root / "images/test")
    names = [name.removesuffix(".jpg") for name in expected]
    table = write(
        root / "list.csv", "\n".join(["id,note", *(f"{name},x" for name in names)]).encode()
    )
    assert by_name(table, "--root", root / "images/test") == pytest.approx(expected, abs=1e-5)
    del expected["red/empty.jpg"]
    assert by_name(root / "dataset", "--split=test") == pytest.approx(expected, abs=1e-5)
    assert len(run("predict", root / "out", root / "dataset")["predictions"]) == 54


def test_a_large_photo_gets_the_saved_models_answer(root, tmp_path):
    import tensorflow as tf

    photo = write(tmp_path / "large.jpg", encode(picture(3, (2000, 1200))))
    model = tf.saved_model.load(str(root / "out/model"))
    (row,) = run("predict", root / "out", photo)["predictions"]
    assert row["probability"] == pytest.approx(
        model.serve([photo.read_bytes()])["probabilities"].numpy().max(), abs=0.003
    )


def test_an_interrupted_job_resumes_to_the_same_rows(root, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "IMAGES_IN_A_SHARD", 10)
    images = shutil.copytree(root / "images", tmp_path / "images")
    command = ("predict", root / "out", images, "--batch-size", 4, "--out")
    report = run(*command, tmp_path / "whole")
    assert (report["images"], report["failed"], len(report["files"])) == (55, 1, 6)
    assert sorted(row["path"] for row in rows_in(tmp_path / "whole")) == sorted(
        map(str, images.glob("*/*/*"))
    )

    write_shard, written = shards.write, []

    def write_two(*arguments):
        if len(written) == 2:
            raise KeyboardInterrupt
        written.append(write_shard(*arguments))

    with monkeypatch.context() as patch:
        patch.setattr(shards, "write", write_two)
        with pytest.raises(KeyboardInterrupt):
            run(*command, tmp_path / "broken")
    first = (tmp_path / "broken/predictions-00000-of-00006.jsonl").stat().st_mtime_ns
    shutil.copytree(tmp_path / "broken", tmp_path / "on beam")
    run("predict", root / "out", images, "--out", tmp_path / "broken")
    assert rows_in(tmp_path / "broken") == rows_in(tmp_path / "whole")
    assert (tmp_path / "broken/predictions-00000-of-00006.jsonl").stat().st_mtime_ns == first

    assert cli_json(*command, tmp_path / "on beam", "--runner", "beam")["failed"] == 1
    assert rows_in(tmp_path / "on beam") == rows_in(tmp_path / "whole")


def predict_until_killed(last_file, arguments):
    """It dies just before `last_file` is in its place."""

    def write_or_die(folder, name, text):
        if name == last_file:
            os.kill(os.getpid(), signal.SIGKILL)
        write_text(folder, name, text)

    write_text, Folder.write_text = Folder.write_text, write_or_die
    shards.IMAGES_IN_A_SHARD = 10
    run(*arguments)


@pytest.mark.parametrize("last_file", ["plan.json", "predictions-00001-of-00002.jsonl"])
def test_a_killed_process_resumes_to_the_same_rows(root, tmp_path, monkeypatch, last_file):
    images = shutil.copytree(root / "images/test", tmp_path / "images")
    command = ("predict", root / "out", images, "--batch-size", 4, "--out")
    child = Child(predict_until_killed, last_file, (*command, tmp_path / "killed"))
    assert child.status() == -signal.SIGKILL
    kept = {file: file.stat().st_ino for file in (tmp_path / "killed").glob("predictions-*")}
    assert len(kept) == (last_file != "plan.json")

    write(images / "red/empty.jpg", tinted(0, COLOURS["red"]))  # It no longer fails.
    monkeypatch.setattr(shards, "IMAGES_IN_A_SHARD", 10)
    resumed, whole = (run(*command, tmp_path / name) for name in ("killed", "whole"))
    assert (resumed["images"], resumed["failed"]) == (whole["images"], whole["failed"]) == (19, 0)
    assert rows_in(tmp_path / "killed") == rows_in(tmp_path / "whole")
    assert {file: file.stat().st_ino for file in kept} == kept


@pytest.fixture
def asked(monkeypatch):
    """The names of the files that are decoded, in shards of 5 rows."""
    names, decode = [], Predictor._decode

    def noting(self, batch):
        names.extend(Path(each.path).name for each in batch)
        return decode(self, batch)

    monkeypatch.setattr(Predictor, "_decode", noting)
    monkeypatch.setattr(shards, "IMAGES_IN_A_SHARD", 5)
    return names


@pytest.fixture
def inbox(tmp_path):
    for i in range(9):
        write(tmp_path / f"inbox/{i}.jpg", tinted(i, COLOURS["red"]))
    return write(tmp_path / "inbox/empty.jpg", b"").parent


def answers_in(folder):
    """Each row but for its last digits, which depend on the batch."""
    text = "".join(file.read_text() for file in sorted(folder.glob("predictions-*")))
    numbers = [float(number) for number in re.findall(r"\b[01]\.\d+\b", text)]
    return re.sub(r"\b[01]\.\d+\b", "", text), numbers


def assert_as_if_new(command, out):
    fresh = out.with_name("fresh")
    shutil.rmtree(fresh, ignore_errors=True)
    run(*command, fresh)
    text, numbers = answers_in(fresh)
    assert answers_in(out) == (text, pytest.approx(numbers, abs=1e-4))
    assert open_folder(str(out)).names() == open_folder(str(fresh)).names()


def change(inbox):
    (inbox / "1.jpg").unlink()
    write(inbox / "7.jpg", tinted(7, COLOURS["blue"]))
    for name in ("00.jpg", "line\nbreak,.jpg"):
        write(inbox / name, tinted(0, COLOURS["green"]))
    return ["00.jpg", "7.jpg", "line\nbreak,.jpg"]


@pytest.mark.parametrize("given", ["folder", "files", "list"])
def test_only_new_and_replaced_images_are_predicted_again(root, inbox, tmp_path, asked, given):
    def command():
        files = sorted(inbox.iterdir())
        lines = "".join(json.dumps({"path": str(file)}) + "\n" for file in files)
        listed = write(tmp_path / "list.jsonl", lines.encode())
        paths = {"folder": [inbox], "files": [*files, "--format=csv"], "list": [listed]}[given]
        return ("predict", root / "out", *paths, "--out")

    out = tmp_path / "answers"
    run(*command(), out)
    notes = write(out / "inputs/notes.json", b"mine")
    asked.clear()
    assert run(*command(), out)["failed"] == 1
    assert not asked

    changed = change(inbox)
    report = run(*command(), out)
    assert (report["images"], report["failed"], sorted(asked)) == (11, 1, changed)
    assert notes.read_bytes() == b"mine"
    notes.unlink()
    assert_as_if_new(command(), out)


def test_a_replacement_with_the_same_size_and_time_is_noticed(root, tmp_path):
    def put(colour):
        photo = write(tmp_path / "in/a.bmp", encode(Image.new("RGB", (32, 32), colour), "BMP"))
        os.utime(photo, (0, 0))
        run("predict", root / "out", photo, "--out", tmp_path / "answers")
        return rows_in(tmp_path / "answers")

    assert put("red") != put("blue")


def test_other_options_and_another_model_replace_the_answers(root, inbox, tmp_path):
    out = tmp_path / "answers"
    for model, flag in [
        (root / "out", "--top=2"),
        (root / "out", "--top=1"),
        (OLD_MODEL, "--top=1"),
        (OLD_MODEL, "--format=csv"),
    ]:
        before = answers_in(out)
        run("predict", model, inbox, flag, "--out", out)
        assert answers_in(out) != before
    assert_as_if_new(("predict", OLD_MODEL, inbox, "--format=csv", "--out"), out)


def test_an_update_survives_a_stop_at_any_write(root, inbox, tmp_path, asked, monkeypatch):
    command = ("predict", root / "out", inbox, "--out")
    quick = Network(lambda images: Answers(*[images[:, 0, 0] / 255] * 2, np.ones(len(images))))
    monkeypatch.setattr(Predictor, "network", quick)
    run(*command, tmp_path / "before")
    (inbox / "2.jpg").unlink()  # The shards keep their names.
    changed, disk = change(inbox), type(open_folder("."))
    for stop in itertools.count():
        out, calls = shutil.copytree(tmp_path / "before", tmp_path / f"{stop}"), itertools.count()
        with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
            for name in ("write_text", "delete"):
                patch.setattr(disk, name, interrupted(getattr(disk, name), calls, stop))
            run(*command, out)
            break
        asked.clear()
        assert run(*command, out)["failed"] == 1
        assert set(asked) <= set(changed)
        assert answers_in(out) == answers_in(Path(run(*command, tmp_path / "after")["out"]))
    assert stop > 10


def interrupted(function, calls, stop):
    def call(*arguments):
        if next(calls) == stop:
            raise KeyboardInterrupt
        return function(*arguments)

    return call


@pytest.mark.parametrize("killed", [False, True])
def test_a_dataset_that_was_packed_again_is_predicted_again(root, inbox, tmp_path, asked, killed):
    def pack():
        photos = [
            {"bytes": f.read_bytes(), "path": f.name, "label": "x"} for f in inbox.glob("?.*")
        ]
        shardline.pack(photos, tmp_path / "ds", split="train=1", overwrite=True)

    command = ("predict", root / "out", tmp_path / "ds", "--out")
    pack()
    run(*command, tmp_path / "answers")
    if killed:
        (tmp_path / "answers/predictions-00001-of-00002.jsonl").unlink()
    (inbox / "0.jpg").rename(inbox / "z.jpg")
    pack()
    run(*command, tmp_path / "answers")
    assert sorted(row["path"][0] for row in rows_in(tmp_path / "answers")) == [*"12345678z"]


def test_a_dataset_that_is_packed_again_after_the_listing_stops_the_job(root, tmp_path):
    stale = inputs.Input(str(root / "dataset"), "another fingerprint", "test", 0)
    with pytest.raises(shardline.ShardlineError, match="was packed again"):
        list(Predictor(Settings(str(root / "out/model"), 1)).batches([stale]))


@pytest.mark.parametrize("finished", [False, True])
def test_a_folder_of_release_0_2_is_brought_up_to_date(tmp_path, monkeypatch, finished):
    monkeypatch.chdir(tmp_path)
    out = shutil.copytree(ROOT / "tests/fixtures/predictions1/answers", tmp_path / "answers")
    if not finished:
        (out / "predictions-00000-of-00001.jsonl").unlink()
    for name in ("a.png", "c.png"):
        write(Path("inbox", name), encode(picture(0), "PNG"))
    command = ("predict", OLD_MODEL, "inbox", "--top=1", "--out")
    assert run(*command, out)["failed"] == 0
    assert [row["path"] for row in rows_in(out)] == ["inbox/a.png", "inbox/c.png"]
    assert_as_if_new(command, out)


def test_files_that_the_user_edited_or_made_are_not_replaced(root, inbox, tmp_path):
    out = tmp_path / "answers"
    command = ("predict", root / "out", inbox, "--out", out)
    run(*command)
    converted = write(out / "predictions-00000-of-00001.csv", b"mine")
    with pytest.raises(shardline.ShardlineError, match=r"00001\.csv is not as Shardline wrote"):
        run(*command, "--format=csv")
    edited = write(out / "predictions-00000-of-00001.jsonl", b"corrected")
    change(inbox)
    with pytest.raises(shardline.ShardlineError, match=r"00001\.jsonl is not as Shardline wrote"):
        run(*command)
    assert edited.rename(tmp_path / "edited").read_bytes() == b"corrected"
    assert run(*command)["images"] == len(edited.read_text().splitlines()) == 11
    assert converted.read_bytes() == b"mine"

    with lock_output(open_folder(str(out))), pytest.raises(shardline.ShardlineError, match="Wait"):
        run(*command)


def test_a_job_that_could_read_nothing_fails(root, tmp_path):
    with pytest.raises(shardline.ShardlineError, match="no image could be read"):
        shardline.predict(root / "out", root / "images/test/red/empty.jpg", out=tmp_path / "a")
    write(tmp_path / "in/empty.jpg", b"")
    assert "no image could" in cli("predict", root / "out", tmp_path / "in", status=1).stderr


def test_an_image_that_was_out_of_reach_is_tried_again(root, inbox, tmp_path, asked, monkeypatch):
    command, decode = ("predict", root / "out", inbox, "--out", tmp_path / "a"), Predictor._decode

    def refused(self, batch):
        rows, images = decode(self, batch)
        if rows[0]["path"].endswith("/0.jpg"):
            return [rows[0] | {"error": "unreadable: no access"}, *rows[1:]], images[1:]
        return rows, images

    with monkeypatch.context() as patch:
        patch.setattr(Predictor, "_decode", refused)
        assert run(*command)["failed"] == 2
    asked.clear()
    assert (run(*command)["failed"], asked) == (1, ["0.jpg"])


@pytest.mark.slow
def test_thousands_of_paths_on_beam(root, tmp_path):
    photo = write(tmp_path / "photo.jpg", tinted(0, COLOURS["red"]))
    paths = [tmp_path / f"{i}.jpg" for i in range(4000)]
    for path in paths:
        path.hardlink_to(photo)
    flags = {"out": tmp_path / "a", "runner": "beam", "beam_flag": ["--direct_num_workers=1"]}
    assert shardline.predict(root / "out", paths, **flags)["failed"] == 0
    assert [row["path"] for row in rows_in(tmp_path / "a")] == list(map(str, paths))


def test_on_dataflow_the_request_names_no_image_and_no_job_is_idle(root, fake_gcs, service):
    def predict(*names):
        paths = [fake_gcs / f"new/{name}" for name in names]
        flags = ("--out", fake_gcs / "answers", "--runner=dataflow", "--yes", *PLACE)
        assert shardline_here("predict", model, *paths, *flags).json["images"] == len(names)
        text = fake_gcs.files("answers")["predictions-00000-of-00001.jsonl"]
        assert [json.loads(line)["path"] for line in text.splitlines()] == paths

    service.dataflow.bucket = fake_gcs
    model = fake_gcs.upload(root / "out/model", "model")
    fake_gcs.put("new/first.jpg", tinted(0, COLOURS["red"]))
    fake_gcs.put("new/second.jpg", tinted(0, COLOURS["blue"]))
    predict("first.jpg", "second.jpg")
    predict("second.jpg", "first.jpg")  # Every row is carried over.
    (job,) = service.dataflow.jobs
    assert "first.jpg" not in json.dumps(job)
    assert len(service.dataflow.staged(job)["pipeline.pb"]) < 50_000


def test_a_pipeline_that_leaves_no_answers_is_a_failure(root, tmp_path, monkeypatch):
    monkeypatch.setattr("shardline._dataflow.running.run_to_end", lambda *_: None)
    with pytest.raises(shardline.ShardlineError, match="results of 1 of its tasks are not in"):
        run("predict", root / "out", root / "images/test", "--out", tmp_path, "--runner=beam")


def test_workers_cannot_be_given_a_tensorflow_that_is_not_here(root, tmp_path, monkeypatch):
    monkeypatch.setattr("shardline._dataflow.running.ship_if_needed", lambda *_: "wheel")
    monkeypatch.setattr("shardline._serving.prediction.on_beam._WORKERS_NEED", ["absent"])
    with pytest.raises(shardline.ShardlineError, match=r"absent. Run: .*shardline\[train\]"):
        run("predict", root / "out", root / "images/test", "--out", tmp_path, "--runner=beam")


def test_predict_and_evaluate_show_the_time_left(root, monkeypatch, capsys):
    advance = Progress.advance  # Its own thread would show nothing of so short a step.
    monkeypatch.setattr(Progress, "advance", lambda *args: (advance(*args), say(str(args[0]))))
    run("evaluate", root / "out", root / "dataset", "--batch-size", 4)
    assert re.search(r"Scoring test: .+%\).* [\d.]+s left", capsys.readouterr().err)
    for most, line in (19, r"Predicting: 8 of 19 images .+s left"), (18, "Predicting: 8 images"):
        monkeypatch.setattr(inputs, "MOST_COUNTED", most)
        rows = run("predict", root / "out", root / "images/test", "--batch-size", 4)["predictions"]
        assert len(rows) == 19
        assert re.search(line, capsys.readouterr().err)


def test_a_folder_of_other_answers_is_left_alone(root, tmp_path):
    shardline.predict(root / "out", root / "images/test", out=tmp_path / "a", format="csv")
    with (tmp_path / "a/predictions-00000-of-00001.csv").open() as file:
        assert len(list(csv.DictReader(file))) == 19
    with pytest.raises(shardline.ShardlineError, match="change of inputs and format"):
        shardline.predict(root / "out", root / "images/train", out=tmp_path / "a")
    with pytest.raises(shardline.ShardlineError, match="holds other files"):
        shardline.predict(root / "out", root / "images/train", out=tmp_path)
    assert "needs --out" in cli("predict", "out", "a.jpg", "--runner=beam", status=2).stderr


def test_from_a_bucket_to_a_bucket(root, fake_gcs):
    fake_gcs.upload(root / "images/test", "new")
    assert (
        shardline.predict(root / "out", fake_gcs / "new", out=fake_gcs / "answers")["images"] == 19
    )
    assert len(fake_gcs.files("answers")["predictions-00000-of-00001.jsonl"].splitlines()) == 19

    fake_gcs.upload(root / "images/train/red", "new/later")
    shardline.predict(root / "out", fake_gcs / "new", out=fake_gcs / "answers")
    assert len(fake_gcs.files("answers")["predictions-00000-of-00001.jsonl"].splitlines()) == 31
