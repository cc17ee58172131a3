"""shardline.pack on rows from Python."""

import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import shardline
from support import class_folders, contents_of, encode, files_of, picture, pixels_of, rejections

JPEG = encode(picture(0))


def test_a_frame_gives_what_its_csv_gives(tmp_path, monkeypatch):
    monkeypatch.chdir(class_folders(tmp_path, {"a": 10, "b": 10}))
    paths = sorted(str(p.relative_to(tmp_path)) for p in tmp_path.glob("*/*.jpg"))
    frame = pd.DataFrame({"path": paths, "label": [0, 1] * 10, "group": range(20), "age": 1.5})
    frame.to_csv("labels.csv", index=False)
    shardline.pack("labels.csv", "csv", group_by="group")
    for name, rows in {
        "pandas": frame,
        "arrow": pa.table(frame),
        "tuples": frame.itertuples(index=False),
    }.items():
        shardline.pack(rows, name)
        assert files_of(tmp_path / name) == files_of(tmp_path / "csv")
    assert set(shardline.open("pandas").columns("train")["age"]) == {1.5}
    assert shardline.pack(frame, "pandas")["up_to_date"]


def test_a_missing_label_leaves_whole_numbers_whole(tmp_path):
    frame = pd.DataFrame({"bytes": [JPEG] * 3, "label": [1, None, 2]})
    assert shardline.pack(frame, tmp_path / "ds", split="train=1")["classes"] == ["1", "2"]
    assert rejections(tmp_path / "ds") == {"row-2": "unlabelled"}


def test_an_image_may_come_in_any_form(tmp_path):
    (tmp_path / "caf\udce9.png").write_bytes(encode(picture(0), "PNG"))
    rows = [
        {"path": "caf\udce9.png", "label": "a"},
        {"bytes": encode(picture(0), "PNG"), "path": "same.png", "label": "a"},
        {"image": {"bytes": encode(picture(0), "BMP"), "path": "hf.bmp"}, "label": "b"},
        {"image": picture(0), "label": "b"},
        (np.asarray(picture(0)), "b"),
        {"bytes": b"", "label": "b"},
    ]
    shardline.pack(rows, tmp_path / "ds", root=tmp_path, format="png", split="train=1")
    pixels = pixels_of(tmp_path / "ds")
    assert sorted(pixels) == ["caf\udce9.png", "hf.bmp", "row-4", "row-5", "same.png"]
    assert all((each == np.asarray(picture(0))).all() for each in pixels.values())
    assert rejections(tmp_path / "ds") == {"row-6": "empty"}


def test_lists_of_labels_and_splits(tmp_path):
    rows = [
        {"bytes": JPEG, "label": np.array(["a", "b"]), "split": "train"},
        {"bytes": JPEG, "label": [], "split": "val"},
    ]
    shardline.pack(rows, tmp_path / "ds")
    assert contents_of(tmp_path / "ds") == {"row-1": ("train", "a", "b"), "row-2": ("validation",)}


def test_rows_are_not_held(tmp_path):
    rows = ({"bytes": JPEG + bytes(100_000), "label": i % 2} for i in range(300))
    tracemalloc.start()
    try:
        assert shardline.pack(rows, tmp_path / "ds")["packed"] == 300
        assert tracemalloc.get_traced_memory()[1] < 3_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ([], "no rows"),
        ([3], "row 1 is a int"),
        ({"path": "a.jpg"}, "one dict"),
        ([{"a": JPEG, "b": JPEG}], "each of a, b"),
        ([(np.zeros((4, 4)), "a")], "float64"),
        ([{"bytes": JPEG, "label": i} for i in range(30)], r"shardline.pack\(..., as_read=True\)"),
    ],
)
def test_mistakes_are_explained(rows, words, tmp_path):
    with pytest.raises(shardline.ShardlineError, match=words):
        shardline.pack(rows, tmp_path / "ds")
