"""Several sources in one dataset."""

import shutil

import pytest

import shardline
from support import (
    archive,
    attempt,
    class_folders,
    cli,
    cli_json,
    contents_of,
    encode,
    files_of,
    picture,
    rejections,
    unpacked,
    write,
)


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return class_folders(tmp_path / "photos", {"cat": 15, "dog": 15})


def images(*names):
    return {name: encode(picture(list(name.encode()))) for name in names}


def table(path, *rows, header="path,label"):
    return write(path, "\n".join([header, *rows]).encode())


def labels_in(dataset):
    return {name: labels for name, (_, *labels) in contents_of(dataset).items()}


def added_to(first, dataset):
    """What `dataset` has beyond `first`, all of whose images it must hold as they were."""
    before, now = contents_of(first), contents_of(dataset)
    assert {name: now.get(name) for name in before} == before
    return {name: now[name] for name in now.keys() - before.keys()}


def test_later_sources_add_to_the_first_and_change_nothing_in_it(tmp_path):
    unpacked(tmp_path, images("new/1.jpg", "new/2.jpg"))
    table(tmp_path / "new.csv", "new/1.jpg,cat", "new/2.jpg,fox")
    archive(tmp_path / "more.zip", images("cat/0000.jpg", "dog/0000.jpg"))
    archive(tmp_path / "shard.tar", images("1.jpg") | {"1.cls": b"dog"})
    cli("pack", "photos", "alone")
    sources = ["photos", "new.csv", "more.zip", "shard.tar"]
    report = cli_json("pack", *sources, "all", "--reuse", "alone")
    assert {
        name: label for name, (_, label) in added_to(tmp_path / "alone", tmp_path / "all").items()
    } == {
        "new.csv/new/1.jpg": "cat",
        "new.csv/new/2.jpg": "fox",
        "more.zip/cat/0000.jpg": "cat",
        "more.zip/dog/0000.jpg": "dog",
        "shard.tar/1.jpg": "dog",
    }
    assert report["reused"] == 30
    assert shardline.pack(sources, "all")["up_to_date"]

    shutil.copytree(tmp_path / "new", tmp_path / "moved/new")
    shutil.move("new.csv", "moved")
    shardline.pack(
        ["photos", "more.zip", "shard.tar", tmp_path / "moved/new.csv"], "again", threads=1
    )
    assert files_of(tmp_path / "again") == files_of(tmp_path / "all")


def test_beam_gives_the_same_shards(tmp_path):
    unpacked(tmp_path, images("photos/loose.jpg", "more/cat/0000.jpg"))
    table(tmp_path / "new.csv", "photos/loose.jpg,dog", "photos/cat/0000.jpg,cat")
    cli("pack", "photos", "new.csv", "more", "here")
    flags = ("--runner", "beam", "--", "--direct_num_workers=1")
    cli("pack", "photos", "new.csv", "more", "there", *flags)
    assert files_of(tmp_path / "there") == files_of(tmp_path / "here")


def test_namesakes_are_told_apart(tmp_path):
    for folder in ("feb/photos", "mar/photos", "other/cat"):
        unpacked(tmp_path / folder, images("cat/0000.jpg", "dog/0000.jpg"))
    write(tmp_path / "drop.txt", b"feb/photos/cat/0000.jpg\n")
    table(tmp_path / "fix.csv", "dog/0000.jpg,cat")
    flags = ("--exclude", "drop.txt", "--relabel", "fix.csv")
    cli("pack", "photos", "feb/photos", "mar/photos", "other/cat", "ds", *flags)
    assert {name: x for name, x in labels_in(tmp_path / "ds").items() if "0000" in name} == {
        "cat/0000.jpg": ["cat"],
        "dog/0000.jpg": ["cat"],
        "feb/photos/dog/0000.jpg": ["dog"],
        "mar/photos/cat/0000.jpg": ["cat"],
        "mar/photos/dog/0000.jpg": ["dog"],
        "other/cat/cat/0000.jpg": ["cat"],
        "other/cat/dog/0000.jpg": ["dog"],
    }


@pytest.mark.parametrize("start", ["photos/", "link/", ""])
def test_an_image_that_two_sources_name_is_packed_once(tmp_path, start):
    (tmp_path / "link").symlink_to("photos")
    table(tmp_path / "new.csv", f"{start}cat/0000.jpg,cat", f"{start}dog/0001.jpg,dog")
    cli("pack", "photos", "alone")
    cli("pack", "photos", "new.csv", "both")
    assert files_of(tmp_path / "both") == files_of(tmp_path / "alone")


def test_two_labels_for_an_image_stop_until_one_is_chosen(tmp_path):
    table(tmp_path / "new.csv", "photos/cat/0000.jpg,dog")
    error = attempt("pack", "photos", "new.csv", "ds")["error"]
    assert f"cat/0000.jpg has 'cat' in {tmp_path}/photos, but 'dog' in {tmp_path}/new.csv" in error
    assert not (tmp_path / "ds").exists()
    table(tmp_path / "fix.csv", "cat/0000.jpg,dog")
    cli("pack", "photos", "new.csv", "ds", "--relabel", "fix.csv")
    assert labels_in(tmp_path / "ds")["cat/0000.jpg"] == ["dog"]
    cli("pack", "photos", "new.csv", "both", "--multi-label")
    assert labels_in(tmp_path / "both")["cat/0000.jpg"] == ["cat", "dog"]


def test_a_later_source_moves_no_image_to_another_split(tmp_path):
    table(tmp_path / "new.csv", "photos/cat/0000.jpg,cat,test", header="path,label,split")
    assert "the split 'test'" in attempt("pack", "photos", "new.csv", "ds")["error"]
    cli("pack", "new.csv", "photos", "ds")
    assert contents_of(tmp_path / "ds")["photos/cat/0000.jpg"] == ("test", "cat")


@pytest.mark.parametrize(
    ("folder", "flags", "left"),
    [("", [], (1, 0)), ("unlabeled/", [], (0, 1)), ("inbox/", ["--ignore", "inbox/**"], (0, 1))],
)
def test_a_row_labels_an_image_that_the_folder_does_not(tmp_path, photos, folder, flags, left):
    unpacked(photos, images(f"{folder}1.jpg", f"{folder}2.jpg"))
    table(tmp_path / "new.csv", f"photos/{folder}1.jpg,dog")
    report = cli_json("pack", "photos", "new.csv", "ds", *flags)
    assert labels_in(tmp_path / "ds")[f"{folder}1.jpg"] == ["dog"]
    assert (report["packed"], report["rejected"], report["ignored"]) == (31, *left)


def test_a_source_may_lie_in_another(tmp_path, photos):
    archive(photos / "more.zip", images("cat/1.jpg"))
    class_folders(photos / "new", {"dog": 1})
    sources = ["photos", "photos/more.zip", "photos/new"]
    assert "--ignore" in attempt("pack", *sources, "ds")["error"]
    report = cli_json("pack", *sources, "ds", "--ignore", "new/**")
    assert (report["listed"], report["packed"], report["classes"]) == (32, 32, ["cat", "dog"])


def test_a_folder_beside_a_label_file_shows_what_the_file_omits(tmp_path):
    unpacked(tmp_path, images("flat/1.jpg", "flat/2.jpg", "flat/3.jpg"))
    table(tmp_path / "all.csv", "flat/1.jpg,cat", "flat/2.jpg,dog")
    cli("pack", "all.csv", "flat", "ds", "--split", "train=1")
    assert labels_in(tmp_path / "ds") == {"flat/1.jpg": ["cat"], "flat/2.jpg": ["dog"]}
    assert rejections(tmp_path / "ds") == {"flat/3.jpg": "unlabelled"}


def test_named_splits_hold_only_what_was_put_there(tmp_path):
    class_folders(tmp_path / "set", {"train/cat": 2, "train/dog": 2, "test/cat": 1, "test/dog": 1})
    unpacked(tmp_path, images("set/test/loose.jpg"))
    table(tmp_path / "new.csv", "set/test/loose.jpg,dog")
    cli("pack", "set", "alone")
    cli("pack", "set", "photos", "new.csv", "ds")
    added = added_to(tmp_path / "alone", tmp_path / "ds")
    assert added.pop("test/loose.jpg") == ("test", "dog")
    assert [split for split, _ in added.values()] == ["train"] * 30

    cli("pack", "photos", "first")
    cli("pack", "photos", "set", "other")
    added = added_to(tmp_path / "first", tmp_path / "other")
    assert all(name.startswith(f"set/{split}/") for name, (split, _) in added.items())


@pytest.mark.parametrize(
    "names",
    [
        [f"wrapper/{label}/{i}.jpg" for label in ("cat", "dog") for i in range(3)],
        [f"{label}.{i}.jpg" for label in ("cat", "dog") for i in range(3)],
    ],
)
@pytest.mark.parametrize("sources", [("photos", "more"), ("more", "photos")])
def test_any_source_that_looks_misread_stops(tmp_path, names, sources):
    unpacked(tmp_path / "more", images(*names))
    failure = attempt("pack", *sources, "ds")
    assert str(tmp_path / "more") in failure["error"]
    report = cli_json(*failure["try"][0])
    assert (report["packed"], report["classes"]) == (36, ["cat", "dog"])


def test_a_suggestion_replaces_only_the_source_that_it_is_about(tmp_path):
    unpacked(tmp_path / "more", images("1.jpg", "2.jpg"))
    table(tmp_path / "more/labels.csv", "1.jpg,cat", "2.jpg,dog")
    command = attempt("pack", "photos", "more", "ds")["try"][0]
    assert command == ["pack", "photos", str(tmp_path / "more/labels.csv"), "ds"]
    assert cli_json(*command)["packed"] == 32


@pytest.mark.parametrize(
    ("rows", "complaint"),
    [(["gone.jpg,cat"], "--root"), (["1.jpg,0", "2.jpg,1"], "with numbers")],
)
def test_a_small_label_file_cannot_go_wrong_unseen(tmp_path, rows, complaint):
    unpacked(tmp_path, images("1.jpg", "2.jpg"))
    table(tmp_path / "new.csv", *rows)
    assert complaint in attempt("pack", "photos", "new.csv", "ds")["error"]


def test_numbered_shards_do_not_join_named_classes(tmp_path):
    archive(tmp_path / "a.tar", images("1.jpg") | {"1.cls": b"0"})
    failure = attempt("pack", "photos", "a.tar", "ds")
    assert "another has '0'" in failure["error"]
    assert cli_json(*failure["try"][0])["classes"] == ["0", "cat", "dog"]


def test_rows_from_python_join_a_folder(tmp_path):
    unpacked(tmp_path, images("1.jpg"))
    rows = [{"path": "1.jpg", "label": "cat"}, {"bytes": encode(picture(9)), "label": "dog"}]
    assert shardline.pack(["photos", rows], "ds")["packed"] == 32


def test_a_shard_in_two_sources_is_refused(tmp_path):
    archive(tmp_path / "a.tar", images("1.jpg") | {"1.cls": b"dog"})
    assert "is in two of the sources" in attempt("pack", "*.tar", "a.tar", "ds")["error"]
    assert "given twice" in attempt("pack", "photos", "photos/", "ds")["error"]


@pytest.mark.parametrize("command", ["pack", "run"])
@pytest.mark.parametrize(
    "words",
    [
        "photos more",
        "photos photos",
        "photos new.csv",
        "photos *.tar",
        "a.tar b.tar",
        "photos a.tar b.tar --overwrite",
        "photos/cat photos/dog",
        "photos out --stratify true",
    ],
)
def test_a_source_is_never_taken_for_the_output(tmp_path, command, words):
    class_folders(tmp_path / "more", {"cat": 1})
    table(tmp_path / "new.csv", "more/cat/0000.jpg,cat")
    for name in ("a.tar", "b.tar"):
        archive(tmp_path / name, images("1.jpg") | {"1.cls": b"dog"})
    before = sorted(tmp_path.rglob("*"))
    cli(command, *words.split(), status=2)
    assert sorted(tmp_path.rglob("*")) == before


def test_run_may_write_to_a_projects_folder(tmp_path):
    unpacked(tmp_path / "project", images("logo.png") | {"notes.md": b""})
    class_folders(tmp_path / "more", {"cat": 2})
    for output in ("project", "."):
        assert cli_json("run", "photos", "more", output, "--dry-run")["listed"] == 32
