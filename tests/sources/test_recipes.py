"""Each recipe in the manual packs its kind of file, and the refusal of that file leads there."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pydicom
import pytest

from foreign import write_records
from support import ROOT, attempt, contents_of, encode, picture, pixels_of, unpacked, write

RECIPES = dict(
    re.findall(
        r"^## (.*?)\n+```python\n(.*?)^```",
        (ROOT / "docs/data/recipes.md").read_text(),
        re.M | re.S,
    )
)
LABELS = ["0", "1"] * 5
IMAGES = {f"{i}.jpg": encode(picture(i)) for i in range(10)}


def coco():
    unpacked(Path("images"), IMAGES)
    content = {
        "images": [{"id": i, "file_name": name} for i, name in enumerate(IMAGES)],
        "categories": [{"id": 7, "name": "0"}, {"id": 8, "name": "1"}],
        "annotations": [{"image_id": i, "category_id": 7 + i % 2} for i in range(10)],
    }
    return write(Path("annotations.json"), json.dumps(content).encode())


def label_studio():
    unpacked(Path("media/upload/1"), IMAGES)
    tasks = [
        {
            "id": i,
            "data": {"image": f"/data/upload/1/{name}"},
            "annotations": [{"result": [{"value": {"choices": [LABELS[i]]}}]}],
        }
        for i, name in enumerate(IMAGES)
    ]
    return write(Path("export.json"), json.dumps(tasks, indent=1).encode())


def fiftyone():
    unpacked(Path("data"), IMAGES)
    content = {"classes": ["1", "0"], "labels": {str(i): 1 - i % 2 for i in range(10)}}
    return write(Path("labels.json"), json.dumps(content).encode())


def parquet():
    images = [{"bytes": image, "path": name} for name, image in IMAGES.items()]
    info = {"info": {"features": {"label": {"names": ["1", "0"]}}}}
    table = pa.table(
        {"image": images, "label": [1, 0] * 5}, metadata={"huggingface": json.dumps(info)}
    )
    path = write(Path("data/train-00000-of-00001.parquet"), b"")
    pq.write_table(table, path)
    return path


def excel():
    unpacked(Path("images"), IMAGES)
    pd.DataFrame({"File name": list(IMAGES), "Class": LABELS}).to_excel("labels.xlsx", index=False)
    return "labels.xlsx"


def dicom():
    for i, label in enumerate(LABELS):
        scan = pydicom.Dataset()
        scan.SOPClassUID, scan.PatientID = pydicom.uid.CTImageStorage, f"p{i}"
        scan.RescaleSlope, scan.RescaleIntercept = 1, -1000
        scan.set_pixel_data(np.tile(np.uint16([0, 1000, 2000]), (3, 1)), "MONOCHROME2", 16)
        scan.save_as(write(Path(f"dicom/{label}/{i}.dcm"), b""), enforce_file_format=True)
    return "dicom"


def joined_tables():
    unpacked(Path("images"), IMAGES)
    Path("classes.txt").write_text("1 0\n2 1\n")
    columns = {
        "images": IMAGES,
        "image_class_labels": [1, 2] * 5,
        "train_test_split": [1] * 8 + [0] * 2,
    }
    for name, cells in columns.items():
        Path(f"{name}.txt").write_text("".join(f"{i + 1} {cell}\n" for i, cell in enumerate(cells)))
    return "images.txt"


def raw_pixels():
    rows = [{"image_raw": bytes([i] * 28 * 28), "label": (i + 1) % 2} for i in range(1, 11)]
    return write_records(Path("raw.tfrecords"), rows)


MAKERS = {
    "COCO JSON": coco,
    "Label Studio": label_studio,
    "FiftyOne": fiftyone,
    "Hugging Face Parquet": parquet,
    "Excel": excel,
    "DICOM": dicom,
    "Joined tables": joined_tables,
    "Raw pixels in TFRecords": raw_pixels,
}


@pytest.mark.parametrize("title", RECIPES)
def test_recipe(title, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "docs/data/recipes.md" in attempt("pack", MAKERS[title](), "refused")["error"]
    exec(RECIPES[title], {})
    found = contents_of("packed")
    in_order = sorted(found, key=lambda name: int(re.findall(r"\d+", name)[-1]))
    assert [found[name][1] for name in in_order] == LABELS
    if title == "Joined tables":
        assert [found[name][0] for name in in_order] == ["train"] * 8 + ["test"] * 2
    if title == "DICOM":
        assert pixels_of("packed")[in_order[0]][0].tolist() == [0, 128, 255]
