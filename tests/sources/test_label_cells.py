"""Cells and paths as NumPy, pandas, labelling tools and other machines write them."""

import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import shardline
from support import attempt, cli, cli_json, contents_of, encode, picture, rejections, unpacked

JPEG = encode(picture(0, (8, 8)))
SETS = [["cat"], ["big dog"], ["big dog", "cat"], ["cat", "it's"]] * 2


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def images(*names):
    unpacked(Path(), dict.fromkeys(names, JPEG))


def save(name, rows):
    Path(name).parent.mkdir(exist_ok=True)
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return ["pack", name, "ds"]


def labelled(cells, heading="label", name="labels.csv", start=0):
    """The command that packs a file in which N.jpg has the Nth cell."""
    rows = [(f"{i}.jpg", cell) for i, cell in enumerate(cells, start)]
    images(*(path for path, _ in rows))
    return save(name, [("image", heading), *rows])


def labels_after(*command):
    cli(*command, "--overwrite")
    return {name: sorted(labels) for name, (_, *labels) in contents_of("ds").items()}


def numbered(sets):
    return {f"{i}.jpg": sorted(map(str, labels)) for i, labels in enumerate(sets)}


def stop(*command, saying):
    answer = attempt(*command)
    assert saying in answer["error"]
    assert not Path("ds").exists()
    return answer.get("try")


WRITERS = {
    "list": str,
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "array": np.array,
    "array repr": lambda labels: repr(np.array(labels)),
    "wrapped array": lambda labels: np.array2string(np.array(labels), max_line_width=8),
    "numpy scalars": lambda labels: list(np.array(labels)),
    "bytes": lambda labels: np.array(labels, dtype=bytes),
    "no brackets": lambda labels: ", ".join(map(repr, labels)).replace('"it\'s"', r"'it\'s'"),
    "json": json.dumps,
    "label studio": lambda labels: json.dumps({"choices": labels}) if labels[1:] else labels[0],
    "rectangles": lambda labels: json.dumps([{"x": 1.5, "rectanglelabels": [x]} for x in labels]),
    "cvat": lambda labels: [{"label": x, "points": [1, 2, 30, 40]} for x in labels],
    "ticks": lambda labels: {x: x in labels for x in ("cat", "big dog", "it's")},
    "pairs": lambda labels: [(x, [1, 2, 30, 40]) for x in labels],
    "boxes": lambda labels: " ".join(f"{x} 1 2 30 40" for x in labels),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_cell_may_hold_several_labels(writer):
    assert labels_after(*labelled(map(WRITERS[writer], SETS))) == numbered(SETS)


@pytest.mark.parametrize("kind", [int, float])
def test_arrays_of_class_numbers_and_of_flags(kind):
    sets = [[0], [1], [0, 1], [0, 2], [1, 2], [2]]
    assert labels_after(*labelled(np.array(each, kind) for each in sets)) == numbered(sets)
    flags = [np.isin(range(3), each).astype(kind) for each in sets]
    assert labels_after(*labelled(flags)) == numbered(sets)
    frame = pd.DataFrame({"path": list(numbered(sets)), "label": list(np.eye(3, dtype=kind)) * 2})
    assert not shardline.pack(frame, "ds", overwrite=True)["multi_label"]
    assert [contents_of("ds")[f"{i}.jpg"][1] for i in range(6)] == list("012012")


def test_one_value_in_a_wrapper_and_names_that_only_look_wrapped():
    cells = ["np.str_('a')", "b'a'", "np.int64(3)", "tensor(3.)", "(0, 5]", "(x)", "pear (red)"]
    report = cli_json(*labelled(cells), "--split=train=1")
    assert report["classes"] == ["(0, 5]", "(x)", "3", "a", "pear (red)"]
    assert not report["multi_label"]


@pytest.mark.parametrize("cell", ["['cat', 'do", "[0 1 ... 8 9]", '{"x": 5, "y": 7}'])
def test_a_list_that_cannot_be_read_stops(cell):
    stop(*labelled(["cat", "dog", cell]), saying="line 4")


def test_whole_floats_are_whole_numbers_in_every_file():
    test = labelled([0, 1, "2.000e+00"], name="test.csv", start=6)[1]
    command = labelled([0.0, 1.0, 2.0, 0, 1, 2])
    assert labels_after(*command, "--test", test) == numbered([[i % 3] for i in range(9)])
    assert labels_after(*labelled([0.0, 1.0] * 2)) == numbered([[0], [1]] * 2)
    assert labels_after(*labelled([0.5, 1.0] * 2)) == numbered([[0.5], [1.0]] * 2)


def test_classes_that_exist_as_floats_stay_so():
    command = labelled([0.0, 1.0] * 2)
    Path("classes.txt").write_text("0.0\n1.0\n")
    assert cli_json(*command, "--classes=classes.txt")["classes"] == ["0.0", "1.0"]
    assert cli_json(*command)["up_to_date"]


@pytest.mark.parametrize("folder", ["", "images/", "some/where/"])
def test_ids_saved_as_floats(folder):
    images(*(f"{folder}{1000 + i}.jpg" for i in range(4)))
    command = save("labels.csv", [("id", "label"), *((1000.0 + i, i % 2) for i in range(4))])
    found = {Path(name).stem: label for name, (label,) in labels_after(*command).items()}
    assert found == {"1000": "0", "1001": "1", "1002": "0", "1003": "1"}


@pytest.mark.parametrize(
    ("classes", "mark"),
    [
        ("01", "-1"),
        ("01", "255"),
        ("01", "unknown"),
        ("ab", "None"),
        ("ab", "?"),
        ("ab", "Unlabeled"),
    ],
)
def test_a_mark_for_no_label_needs_a_choice(classes, mark):
    command = labelled([*classes * 2, *[mark] * 30])
    leave_out, keep = stop(*command, saying=f"line 6: '{mark}' may be a class")
    assert labels_after(*leave_out) == numbered(classes * 2)
    assert labels_after(*keep)["4.jpg"] == [mark]


@pytest.mark.parametrize(
    "classes", [["none", "unknown", "a"], ["-1", "1"], ["-2", "-1", "0"], ["?", "!", "a"]]
)
def test_classes_that_resemble_marks_pack_at_once(classes):
    assert cli_json(*labelled(classes * 2))["classes"] == sorted(classes)


def test_no_value_is_no_label():
    assert len(labels_after(*labelled([*"abab", np.nan, [None]]))) == 4
    assert rejections(Path("ds")) == {"4.jpg": "unlabelled", "5.jpg": "unlabelled"}


def test_rows_from_python_are_judged_alike():
    rows = [{"bytes": JPEG, "label": label} for label in (b"a", b"b", "a", "b", -1)]
    with pytest.raises(shardline.ShardlineError, match=r"row 5: '-1' may be"):
        shardline.pack(rows, "ds")
    assert shardline.pack(rows, "ds", unlabelled="-1")["classes"] == ["a", "b"]


@pytest.mark.parametrize(
    ("heading", "values", "words"),
    [
        ("target", [i % 2 * i / 100 for i in range(40)], "measurements"),
        ("age_years", [20 + i // 2 for i in range(40)], "measurements"),
        ("label", [[i, 2, 30, 40] for i in range(8)], "coordinates"),
        ("label", [np.array([0.1, 0.9]), np.array([0.8, 0.2])] * 2, "measurements"),
        ("label", [True, False, 1, 0], "one number"),
        ("label", ["007", "7", "8", "8"], "one number"),
    ],
)
def test_numbers_that_are_no_classes_stop(heading, values, words):
    (as_read,) = stop(*labelled(values, heading), saying=words)
    assert len(labels_after(*as_read)) == len(values)


def test_many_class_numbers_are_no_measurements():
    assert len(cli_json(*labelled([i // 2 for i in range(60)], "landmark"))["classes"]) == 30


@pytest.mark.parametrize("cell", ["1|2", "1;2", "1 2"])
def test_labels_with_a_separator_need_a_choice(cell):
    several, _ = stop(*labelled(["1", "3", "1", cell]), saying="one class or several")
    assert labels_after(*several)["3.jpg"] == ["1", "2"]


@pytest.mark.parametrize(
    "form",
    [
        "{path},10,20,30,40,{label}",
        "TRAIN,{path},{label},0.1,0.2,,,0.3,0.4,,",
        "{path} {label} 10 20 30 40",
        '{path},"{label} [10, 20, 30, 40]"',
        "file,x,y,w,h,object\n{path},10,20,30,40,{label}",
        'file,bbox,object\n{path},"[10, 20, 30, 40]",{label}',
    ],
)
def test_coordinates_are_never_classes(form):
    images(*numbered("abab"))
    rows = (form.format(path=f"{i}.jpg", label=label) for i, label in enumerate("abab"))
    Path("labels.csv").write_text("\n".join(rows))
    assert labels_after("pack", "labels.csv", "ds") == numbered("abab")


@pytest.mark.parametrize(
    ("form", "classes"),
    [("{}.jpg, {}, 7", "01"), ("{}.jpg  {}.5   mono", ["0.5", "1.5"]), ("{}.jpg,{},5,6,7,8", "01")],
)
def test_columns_without_headings_need_a_choice(form, classes):
    images(*numbered("abab"))
    Path("labels.csv").write_text("\n".join(form.format(i, i % 2) for i in range(4)))
    first, *_ = stop("pack", "labels.csv", "ds", saying="--label-column")
    assert labels_after(*first) == numbered([classes[i % 2]] for i in range(4))


def test_one_stray_cell_does_not_make_a_file_multi_label():
    rows = [[f"{i}.jpg", "ab"[i % 2]] for i in range(60)]
    rows[7].append("a")
    images(*(row[0] for row in rows))
    (way,) = stop(*save("labels.csv", rows), saying="line 8 of labels.csv gives one image several")
    assert labels_after(*way)["7.jpg"] == ["a", "b"]


def test_a_spare_column_of_splits_needs_a_choice():
    rows = [(f"{i}.jpg", "ab"[i % 2], "train" if i < 210 else "test") for i in range(214)]
    images(*(row[0] for row in rows))
    command = save("labels.csv", [("image", "label", "type"), *rows])
    follow, ignore = stop(*command, saying="column 'type' names splits")
    with pytest.raises(shardline.ShardlineError, match='split_column="type"'):
        shardline.pack(pd.read_csv("labels.csv"), "ds")
    cli(*follow)
    assert contents_of("ds") == {path: (split, label) for path, label, split in rows}
    assert len(labels_after(*ignore)) == len(rows)


def test_a_pattern_reads_every_label_file():
    for number, shard in enumerate(["train-0", "train-1", "test-0"]):
        rows = [(f"../img/{number}{label}.jpg", label) for label in "ab"]
        images(*(path[3:] for path, _ in rows))
        save(f"export/{shard}.csv", rows)
    Path("export/train-2.csv").touch()
    cli("pack", "export/*.csv", "ds")
    assert contents_of("ds") == {
        f"../img/{number}{label}.jpg": (split, label)
        for number, split in enumerate(["train", "train", "test"])
        for label in "ab"
    }


PHOTOS = ["cat/1.jpg", "cat/2.jpg", "dog/1.jpg", "dog/2.jpg"]


def elsewhere(prefix, names=PHOTOS):
    slash = "\\" if "\\" in prefix else "/"
    return [(prefix + name.replace("/", slash), name[:3]) for name in names]


@pytest.mark.parametrize("folder", ["", "pictures/"])
@pytest.mark.parametrize(
    "prefix",
    ["/data/upload/", "C:\\Users\\x\\photos\\", "../input/pets/", "/data/local-files/?d=", "v1/"],
)
def test_paths_from_another_machine(prefix, folder):
    images(*(folder + name for name in PHOTOS))
    found = labels_after(*save("labels.csv", elsewhere(prefix)))
    assert found == {folder + name: [name[:3]] for name in PHOTOS}


def test_uploads_to_label_studio_find_their_originals():
    images(*numbered("abab"))
    rows = [(f"/data/upload/7/0a1b2c3{i}-{i}.jpg", label) for i, label in enumerate("abab")]
    assert labels_after(*save("labels.csv", [("image", "choice"), *rows])) == numbered("abab")


def test_only_some_rows_may_come_from_another_machine():
    images(*PHOTOS)
    rows = elsewhere("", PHOTOS[:2]) + elsewhere("D:\\x\\", PHOTOS[2:])
    assert sorted(labels_after(*save("labels.csv", rows))) == PHOTOS


def test_a_missing_image_does_not_take_a_namesake():
    images(*PHOTOS, "dog/3.jpg")
    assert (
        sorted(labels_after(*save("labels.csv", elsewhere("/x/", [*PHOTOS, "cat/3.jpg"]))))
        == PHOTOS
    )
    assert rejections(Path("ds")) == {"/x/cat/3.jpg": "missing"}


def test_a_path_that_fits_two_folders_needs_a_choice():
    images(*(f"{folder}/{name}" for folder in ("new", "old") for name in PHOTOS))
    ways = stop(*save("labels.csv", elsewhere("/x/")), saying="could be")
    assert [Path(way[-1]).name for way in ways] == ["new", "old"]
    assert sorted(labels_after(*ways[0])) == PHOTOS


def test_images_beside_the_label_files_folder_are_suggested():
    images(*(f"pictures/{name}" for name in PHOTOS))
    (way,) = stop(*save("notes/labels.csv", elsewhere("C:\\x\\")), saying="none of the images")
    assert sorted(labels_after(*way)) == PHOTOS


def test_a_correction_names_any_path():
    names = ["a\nb.jpg", " c.jpg", "d\udce9.jpg"]
    images(*(f"in/cat/{name}" for name in [*names, "e.jpg"]), "in/dog/f.jpg")
    rows = ({"path": "cat/" + name.replace("\udce9", "\\xe9"), "label": "dog"} for name in names)
    Path("relabel.jsonl").write_text("\n".join(map(json.dumps, rows)))
    found = labels_after("pack", "in", "ds", "--relabel=relabel.jsonl")
    assert [found[f"cat/{name}"] for name in names] == [["dog"]] * 3
