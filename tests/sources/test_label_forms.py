"""Label files as public datasets write them, and the columns that they carry along."""

import numpy as np
import pytest

import shardline
from foreign import write_records
from support import attempt, cli, cli_json, contents_of, encode, picture, rejections, unpacked

JPEG = encode(picture(0, (8, 8)))


@pytest.fixture
def table(tmp_path, monkeypatch):
    """Writes labels.csv beside 1.jpg to 6.jpg, or beside the images that are named."""
    monkeypatch.chdir(tmp_path)

    def write(text, *images):
        unpacked(tmp_path, dict.fromkeys(images or (f"{i}.jpg" for i in range(1, 7)), JPEG))
        (tmp_path / "labels.csv").write_text(text.replace("; ", "\n") + "\n")
        return ["pack", "labels.csv", "ds"]

    return write


def labels_after(*command):
    cli(*command)
    return {name: "+".join(labels) for name, (_, *labels) in contents_of("ds").items()}


def test_paths_that_start_with_a_slash(table):
    command = table("/a/1.jpg 0; /b/2.jpg 1", "data/a/1.jpg", "data/b/2.jpg")
    assert labels_after(*command, "--root", "data") == {"a/1.jpg": "0", "b/2.jpg": "1"}


def test_bare_names_are_found_anywhere_if_unique(table, tmp_path):
    command = table("id,label; 1,a; 2,b; 3,b", "x/1.jpg", "y/deep/2.png")
    assert labels_after(*command) == {"x/1.jpg": "a", "y/deep/2.png": "b"}
    assert rejections(tmp_path / "ds") == {"3": "missing"}
    unpacked(tmp_path, {"masks/1.jpg": JPEG})
    assert "line 2: '1' could be" in attempt(*command)["error"]


def test_several_roots(table):
    command = table("path,label; 1.jpg,a; s/2.jpg,b", "d/x,y/1.jpg", "d/z/s/2.jpg", "d/other/1.jpg")
    expected = {"x,y/1.jpg": "a", "z/s/2.jpg": "b"}
    assert labels_after(*command, "--root", "d/x,y", "--root", "d/z") == expected
    assert shardline.pack("labels.csv", "ds", root=["d/x,y", "d/z"])["up_to_date"]


def test_a_list_of_paths_takes_its_labels_from_a_layout(table):
    names = ["big cat/1.jpg", "big cat/2.jpg", "dog/3.jpg", "dog/4.jpg"]
    command = table("; ".join(["path", *names]), *names)
    assert labels_after(*attempt(*command)["try"][0]) == {n: n.split("/")[0] for n in names}


def test_columns_between_spaces(table):
    command = table("p1 1.jpg ill; p2 2.jpg ill; p3 3.jpg well; p4 4.jpg well")
    (only,) = attempt(*command)["try"]
    assert list(labels_after(*only).values()).count("ill") == 2


def test_attributes_between_spaces_under_a_short_header(table):
    command = table("2; Bald Young; 1.jpg -1  1; 2.jpg  1  1")
    assert labels_after(*command) == {"1.jpg": "Young", "2.jpg": "Bald+Young"}


@pytest.mark.parametrize(
    ("heading", "splits"),
    [
        ("is_valid", ["train", "validation"]),
        ("is_test", ["train", "test"]),
        ("is_train", ["test", "train"]),
    ],
)
def test_a_true_or_false_column_names_the_split(table, heading, splits):
    cli(*table(f"path,kind,{heading}; 1.jpg,a,False; 2.jpg,a,1"))
    assert contents_of("ds") == {"1.jpg": (splits[0], "a"), "2.jpg": (splits[1], "a")}


def test_a_column_that_is_always_true_names_no_split(table):
    report = cli_json(*table("path,label,is_valid; 1.jpg,a,True; 2.jpg,b,True"))
    assert "splits" not in report["layout"]


def test_uncertain_marks_need_a_choice(table, tmp_path):
    command = table("path,sex,a,b; 1.jpg,f,1.0,-1.0; 2.jpg,m,0.0,1.0; 3.jpg,f,1.0,; 4.jpg,m,1,1")
    absent, present, reject = ([*c, "--overwrite"] for c in attempt(*command)["try"])
    assert labels_after(*absent)["1.jpg"] == "a"
    assert labels_after(*present)["1.jpg"] == "a+b"
    assert labels_after(*reject) == {"2.jpg": "b", "3.jpg": "a", "4.jpg": "a+b"}
    assert rejections(tmp_path / "ds") == {"1.jpg": "uncertain"}


def test_no_confidence_means_absent(table):
    command = table(
        "path,label,confidence; 1.jpg,a,1; 1.jpg,b,0; 2.jpg,a,0.4; 2.jpg,b,1; 3.jpg,a,0"
    )
    (command,) = attempt(*command)["try"]
    assert labels_after(*command) == {"1.jpg": "a", "2.jpg": "a+b", "3.jpg": ""}
    assert labels_after(*command, "--min-confidence", "0.5", "--overwrite")["2.jpg"] == "b"


def test_confidence_as_a_spreadsheet_saves_it(table):
    command = table("path;label;confidence; 1.jpg;a;0,9; 2.jpg;b;#N/A; 3.jpg;a;0,0")
    assert labels_after(*command) == {"1.jpg": "a", "2.jpg": "b"}
    table("path,label,confidence; 1.jpg,a,high; 2.jpg,b,0")
    assert "line 2: 'high' is no confidence" in attempt(*command)["error"]


def test_every_image_under_every_label_stops(table):
    rows = (f"{i}.jpg,{c},{int(i % 2 == n)}" for i in range(1, 7) for n, c in enumerate("ab"))
    answer = attempt(*table("; ".join(["path,label,seen", *rows])), "--multi-label")
    assert "every image has every label" in answer["error"]
    assert labels_after(*answer["try"][0]) == {f"{i}.jpg": "ab"[i % 2] for i in range(1, 7)}


def test_negatives_are_kept_where_an_image_may_have_several_labels(table):
    command = [*table("path,a,b; 1.jpg,1,1; 2.jpg,0,0; 3.jpg,,"), "--split=train=1", "--overwrite"]
    assert labels_after(*command) == {"1.jpg": "a+b", "2.jpg": ""}
    dataset = shardline.open("ds")
    (batch,) = dataset.batches("train", 2, 8, sample=None)
    assert sorted(batch.labels.tolist()) == [[0, 0], [1, 1]]
    (_, labels, *_), *_ = dataset.tf_dataset("train", 2, 8, engine="tf", epoch=1)
    assert sorted(labels.numpy().tolist()) == [[0, 0], [1, 1]]
    assert shardline.verify("ds")["ok"]
    assert labels_after(*command, "--negatives=reject") == {"1.jpg": "a+b"}
    table("path,a,b; 1.jpg,1,0; 2.jpg,0,0; 3.jpg,0,1")
    assert "--negatives keep" in cli(*command).stderr
    assert labels_after(*command, "--negatives=keep") == {"1.jpg": "a", "2.jpg": "", "3.jpg": "b"}


def test_labels_between_spaces_stop(table):
    report = attempt(*table("path,labels; 1.jpg,rust; 2.jpg,scab; 3.jpg,scab rust"))
    assert labels_after(*report["try"][0])["3.jpg"] == "rust+scab"


def test_a_label_file_in_each_splits_folder(tmp_path):
    files = {
        "train/a/1.jpg": JPEG,
        "train/b/2.jpg": JPEG,
        "val/images/3.jpg": JPEG,
        "val/notes.txt": b"3.jpg\tb\t0\t5\t20\t31\n",
        "test/4.jpg": JPEG,
        "test/sizes.csv": b"file,width\n4.jpg,8\n",
    }
    cli("pack", unpacked(tmp_path / "in", files), tmp_path / "ds")
    assert contents_of(tmp_path / "ds") == {
        "train/a/1.jpg": ("train", "a"),
        "train/b/2.jpg": ("train", "b"),
        "val/images/3.jpg": ("validation", "b"),
    }


@pytest.mark.parametrize("kind", [int, float])
def test_one_hot_records(kind, tmp_path):
    vectors = [[0, 0, 1], [1, 0, 0], [0, 1, 0]]
    write_records(
        tmp_path / "train.tfrecord", [{"image": JPEG, "label": list(map(kind, v))} for v in vectors]
    )
    assert not cli_json("pack", tmp_path / "train.tfrecord", tmp_path / "ds")["multi_label"]
    assert [label for _, (_, label) in sorted(contents_of(tmp_path / "ds").items())] == list("201")


def test_kept_columns_follow_the_records(table, tmp_path):
    rows = (f'{i}.jpg,{i % 2},{i},{"0.50" if i < 6 else ""},00{i},"=a,{i}",x' for i in range(1, 7))
    command = table("; ".join(["path,label,age,dose,zip,note,other", *rows]))
    (tmp_path / "3.jpg").write_bytes(b"")
    flags = ["--split=train=1", "--shards=3", "--keep-columns=age,dose,zip,note"]
    assert "left out: other;" in cli(*command, *flags).stderr
    dataset = shardline.open("ds")
    numbers = [int(record.filename[0]) for record in dataset.records("train", range(5))]
    for shard in (tmp_path / "ds").glob("*.tfrecord"):
        shard.unlink()
    columns = dataset.columns("train")
    assert (columns["age"].dtype, columns["age"].tolist()) == (np.int64, numbers)
    np.testing.assert_equal(columns["dose"], [0.5 if i < 6 else np.nan for i in numbers])
    assert columns["zip"].tolist() == [f"00{i}" for i in numbers]
    assert columns["note"].tolist() == [f"=a,{i}" for i in numbers]
    assert "no column 'x'" in attempt(*command, "--keep-columns=x")["error"]
