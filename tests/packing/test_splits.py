"""An image's content picks its split, and related images share one."""

import csv
import json
import shutil
from collections import defaultdict

import pytest

import shardline
from support import archive, attempt, class_folders, cli, contents_of, encode, picture, write


def splits_by_content(dataset):
    opened, found = shardline.open(dataset), defaultdict(set)
    for name, split in opened.splits.items():
        for record in opened.records(name, range(split.records)):
            found[record.encoded].add(name)
    return found


def splits_by(dataset, key):
    found = defaultdict(set)
    for name, (split, *_) in contents_of(dataset).items():
        found[key(name)].add(split)
    return found


def is_whole(splits):
    """Each key is in one split, and not all in the same."""
    return {len(each) for each in splits.values()} == {1} and len(set().union(*splits.values())) > 1


def table(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    root = class_folders(tmp_path_factory.mktemp("splits") / "photos", {"cat": 40, "dog": 40})
    cli("pack", root, root.with_name("dataset"))
    return root


def renamed(photos):
    """Every file has another name, and half have another class."""
    files = sorted(photos.glob("*/*"))
    return {f"{'ab'[i % 2]}/new-{i}.jpg": file.read_bytes() for i, file in enumerate(files)}


@pytest.mark.parametrize("form", ["folder", "csv", "photos.zip", "photos.tar", "bucket", "rows"])
def test_a_file_keeps_its_split_wherever_it_is(photos, tmp_path, request, form):
    files, source = renamed(photos), tmp_path / "in"
    for name, content in files.items():
        write(source / name, content)
    if form == "csv":
        source = table(source / "all.csv", ["path", "label"], [(n, n[0]) for n in files])
    elif form == "bucket":
        source = request.getfixturevalue("strict_gcs").upload(source, "in")
    elif form == "rows":
        source = [{"image": content, "label": name[0]} for name, content in files.items()]
    elif form != "folder":
        source = archive(tmp_path / form, files)
    shardline.pack(source, tmp_path / "ds", progress=False)
    before = splits_by_content(photos.with_name("dataset"))
    assert is_whole(before)
    assert splits_by_content(tmp_path / "ds") == before


def test_identical_files_share_a_split(photos, tmp_path):
    source = shutil.copytree(photos, tmp_path / "in")
    shutil.copytree(photos / "cat", source / "cat/again")
    shutil.copytree(photos / "dog", source / "cat/mislabelled")
    cli("pack", source, tmp_path / "ds")
    assert is_whole(splits_by_content(tmp_path / "ds"))


def test_a_dataset_that_was_split_by_path_hands_that_on(photos, tmp_path):
    cli("pack", photos, tmp_path / "old", "--split-by=path")
    cli("pack", photos, tmp_path / "new", "--reuse", tmp_path / "old")
    assert contents_of(tmp_path / "new") == contents_of(tmp_path / "old")
    assert contents_of(tmp_path / "new") != contents_of(photos.with_name("dataset"))


def labels_with(photos, tmp_path, heading):
    rows = [(p, p.parent.name, f"{p.parent.name}{int(p.stem) // 4}") for p in photos.glob("*/*")]
    groups = {str(path): group for path, _, group in rows}
    return table(tmp_path / "labels.csv", ["path", "label", heading], rows), groups.get


@pytest.mark.parametrize(("untrained", "number"), [([], 1), ([1], 2)])
def test_a_new_class_never_takes_the_number_of_one_that_left_before(tmp_path, untrained, number):
    for i in range(8):
        write(tmp_path / f"in/{['cat', 'truck'][i % 2]}/{i}.jpg", encode(picture(i)))
    card = json.dumps({"classes": ["cat", "fox"], "untrained": untrained}).encode()
    cli("pack", tmp_path / "in", tmp_path / "ds", "--classes-like", write(tmp_path / "card", card))
    assert shardline.open(tmp_path / "ds").classes.index("truck") == number


def test_a_group_column_is_honoured(photos, tmp_path):
    labels, group_of = labels_with(photos, tmp_path, "group")
    cli("pack", labels, tmp_path / "ds")
    assert is_whole(splits_by(tmp_path / "ds", group_of))


@pytest.mark.parametrize("heading", ["patient_id", "PatientID", "video", "lesion_id"])
def test_a_repeated_subject_stops_and_the_first_suggestion_groups_it(photos, tmp_path, heading):
    labels, group_of = labels_with(photos, tmp_path, heading)
    stopped = attempt("pack", labels, tmp_path / "ds")
    assert heading in stopped["error"]
    assert not (tmp_path / "ds").exists()
    cli(*stopped["try"][0])
    assert is_whole(splits_by(tmp_path / "ds", group_of))
    shutil.rmtree(tmp_path / "ds")
    cli(*stopped["try"][1])
    assert not is_whole(splits_by(tmp_path / "ds", group_of))


@pytest.mark.parametrize(
    ("pattern", "stops"),
    [
        ("patient{0}_view{1}.jpg", True),
        ("door{0}_frame_{1:04}.jpg", True),
        ("IMG_{0}_aug{1}.jpg", True),
        ("IMG_{0}_jpg.rf.{1:032x}.jpg", False),
    ],
)
def test_names_that_show_one_original_stay_together(tmp_path, pattern, stops):
    origin = {}
    for original in range(30):
        for version in range(3):
            name = f"{'ab'[original % 2]}/{pattern.format(original, version)}"
            write(tmp_path / "in" / name, encode(picture([original, version])))
            origin[name] = original
    answer = attempt("pack", tmp_path / "in", tmp_path / "ds")
    assert ("error" in answer) == stops
    if stops:
        cli(*answer["try"][0])
    assert is_whole(splits_by(tmp_path / "ds", origin.get))


def test_an_image_outside_every_group_is_still_split_by_its_content(photos, tmp_path):
    cli("pack", photos, tmp_path / "plain")
    cli("pack", photos, tmp_path / "grouped", r"--group-by-path=patient(\d+)|^().*")
    assert splits_by(tmp_path / "grouped", str) == splits_by(tmp_path / "plain", str)


def test_a_group_cannot_be_in_train_and_in_a_given_test_split(photos, tmp_path):
    rows = [(p, p.parent.name, p.stem) for p in sorted(photos.glob("*/*"))]
    header = ["path", "label", "group"]
    train = table(tmp_path / "train.csv", header, [r for r in rows if r[2] < "0030"] + rows[30:31])
    test = table(tmp_path / "test.csv", header, rows[31:40] + rows[70:])
    error = attempt("pack", train, tmp_path / "ds", "--test", test)["error"]
    assert "the group '0030' in both train and test" in error
