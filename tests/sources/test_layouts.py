"""--layout, and the doubts that lead to it."""

import json
import random
import shutil

import pytest

import shardline
from support import archive, attempt, cli, cli_json, contents_of, encode, picture, unpacked

JPEG = encode(picture(0, (8, 8)))
SPLIT_WORDS = [
    {"train": "train", "validation": "val", "test": "test"},
    {"train": "training", "validation": "validation", "test": "testing"},
    {"train": "Train", "validation": "Valid", "test": "Test"},
]
SPLIT_FORMS = ["{split}", "{split}_set", "seg_{split}", "{split} data", "{split}2017", "{split}set"]
CLASS_NAMES = [["cat", "dog", "emu"], ["big_cat", "dog", "Sea Lion"], ["n01", "n02", "é"]]


def images_at(root, *names):
    return unpacked(root, dict.fromkeys(names, JPEG))


def random_pattern(rng):
    split = rng.choice(SPLIT_FORMS)
    shape = rng.choice(
        [
            "{label}/{n}.jpg",
            "{label}/images/{n}.jpg",
            "fold_{fold}/{label}/{n}.jpg",
            "site {site}/{label}/{n}.jpg",
            "{label}.{n}.jpg",
            "images/{label}_{n}.jpg",
            "{n}-{label}.jpg",
            f"{split}/{{label}}/{{n}}.jpg",
            f"{split}/{split}/{{label}}/{{n}}.jpg",
            f"{split}/images/{{label}}/{{n}}.jpg",
            f"{split}/{{label}}/images/{{n}}.jpg",
            f"{split}/{{label}}.{{n}}.jpg",
            f"{{label}}/{split}/{{n}}.jpg",
            "{label}/{split}_{n}.jpg",
            "{label}_{split}/{n}.jpg",
            "{split}-{label}/{n}.jpg",
            "{split}_{label}_{n}.jpg",
        ]
    )
    return (
        "".join(rng.choices(["data/", "pets v2/", "archive (1)/"], k=rng.choice([0, 0, 1, 2])))
        + shape
    )


@pytest.mark.parametrize(
    "seed", [pytest.param(i, marks=[pytest.mark.slow] * (i >= 40)) for i in range(120)]
)
def test_any_layout_packs_rightly_or_offers_a_command_that_does(seed, tmp_path):
    rng = random.Random(seed)
    pattern, words, classes = random_pattern(rng), rng.choice(SPLIT_WORDS), rng.choice(CLASS_NAMES)
    splits = rng.choice([["train", "test"], ["train", "train", "validation", "test"]])
    truth = {}
    for n in range(60):
        label, split = classes[n % 3], splits[n // 3 % len(splits)]
        name = pattern.format(label=label, split=words[split], n=n, fold=n % 5, site="AB"[n // 30])
        truth[name] = (split if "{split}" in pattern else None, label)
    kind = rng.choice([None, None, "zip", "stored.zip", "tar", "tar.gz"])
    files = dict.fromkeys(truth, JPEG)
    source = archive(tmp_path / f"in.{kind}", files) if kind else unpacked(tmp_path / "in", files)
    dataset = tmp_path / "ds"

    def is_right():
        found = contents_of(dataset) if (dataset / "manifest.json").exists() else {}
        return found.keys() == truth.keys() and all(
            found[name] == (split or found[name][0], label)
            for name, (split, label) in truth.items()
        )

    answer = attempt("pack", source, dataset)
    if is_right():
        return
    assert 1 <= len(answer.get("try", [])) <= 3, (pattern, answer)
    assert not dataset.exists()
    cli(*answer["try"][0])
    assert is_right(), (pattern, answer)


def test_a_pattern_places_the_class_the_split_and_the_group(tmp_path):
    names = [f"{s}_set/p{p}/{c}/{p}.JPG" for s, p in [("training", 1), ("test", 2)] for c in "ab"]
    source = images_at(tmp_path / "in", *names, "training_set/p1/a/deep/9.jpg", "cover.jpg")
    layout = "{split}_set/{group}/{class}/*.jpg"
    report = cli_json("pack", source, tmp_path / "ds", "--layout", layout)
    assert contents_of(tmp_path / "ds") == {
        name: ("train" if "/p1/" in name else "test", name.split("/")[2]) for name in names
    }
    assert (report["pattern"], report["ignored_by_reason"]) == (layout, {"not_in_layout": 2})
    images_at(source, "test_set/p1/a/3.jpg")
    assert "group 'p1'" in attempt("pack", source, tmp_path / "new", "--layout", layout)["error"]


@pytest.mark.parametrize(
    "typed", ["x/{class}", "./x/{class}/", "x\\{Class}\\*", "/**/{class}/*.JPG"]
)
def test_a_pattern_is_taken_as_people_type_it(typed, tmp_path):
    source = images_at(tmp_path / "in", "x/a/1.jpg", "x/b/2.jpg")
    assert cli_json("pack", source, tmp_path / "ds", "--layout", typed, "--dry-run")["classes"] == [
        "a",
        "b",
    ]


@pytest.mark.parametrize(
    ("layout", "words"),
    [
        ("{clas}/*", "Did you mean class"),
        ("{class/*", "brace"),
        ("*/*", "needs a"),
        ("{split}/*", "needs a {class}"),
        ("*" * 40 + "{class}", "limit"),
    ],
)
def test_a_wrong_pattern_is_explained(layout, words, tmp_path):
    source = images_at(tmp_path / "in", "a/1.jpg")
    assert words in cli("pack", source, tmp_path / "ds", "--layout", layout, status=2).stderr


def test_a_pattern_that_matches_nothing_leads_back(tmp_path):
    source = images_at(tmp_path / "in", "a/1.jpg", "a/2.jpg", "b/3.jpg")
    answer = attempt("pack", source, tmp_path / "ds", "--layout", "{class}/images/*")
    assert cli_json(*answer["try"][0])["classes"] == ["a", "b"]


def test_the_detected_pattern_is_printed(tmp_path):
    source = images_at(tmp_path / "in", "train/a/1.jpg", "test/a/2.jpg")
    assert "{split}/{class}/**" in cli("pack", source, tmp_path / "ds").stderr


def test_doubt_keeps_the_flags_and_offers_the_present_reading_last(tmp_path):
    names = [f"{s}_set/{c}/{i}.jpg" for s in ("training", "test") for c in "ab" for i in range(2)]
    source, dataset = images_at(tmp_path / "it's in", *names), tmp_path / "ds"
    failure = cli("pack", source, dataset, "--seed", "3", status=1).stderr
    assert "named like splits" in failure
    assert (
        "--layout '{split}_set/{class}/**'\n      2 classes: a, b; splits: train, test" in failure
    )
    assert not dataset.exists()
    last = attempt("pack", source, dataset, "--seed", "3")["try"][-1]
    assert last == ["pack", str(source), str(dataset), "--seed", "3", "--as-read"]
    assert cli_json(*last)["classes"] == ["test_set", "training_set"]

    with pytest.raises(shardline.ShardlineError, match="--layout") as raised:
        shardline.pack(source, tmp_path / "other")
    options = raised.value.suggestions[0]["options"]
    assert shardline.pack(source, tmp_path / "other", **options)["classes"] == ["a", "b"]
    assert attempt("run", source, tmp_path / "out")["try"][0][0] == "run"


def test_a_class_for_each_image_stops(tmp_path):
    source = images_at(tmp_path / "in", *(f"{i:03x}/{'ab'[i % 2]}/x.jpg" for i in range(30)))
    answer = attempt("pack", source, tmp_path / "ds")
    assert cli_json(*answer["try"][0])["classes"] == ["a", "b"]
    flat = images_at(tmp_path / "flat", *(f"{i:03x}/x.jpg" for i in range(30)))
    assert "30 classes for 30 images" in attempt("pack", flat, tmp_path / "other")["error"]


GOOD = [f"{label}/{i}.jpg" for label in "ab" for i in range(4)]


@pytest.mark.parametrize(
    ("odd", "words"),
    [
        (["a/masks/1.png"], "masks/"),
        (["a/gt/1.png"], "gt/"),
        (["a/1_mask.png", "b/2_mask_1.png"], "masks such as"),
        (["no_label/1.jpg"], "no_label/"),
        (["Unlabeled images/1.jpg"], "Unlabeled images/"),
        (["test/1.jpg"], "test/"),
        (["val/1.jpg", "unsorted/1.jpg", "a/thumbs/1.jpg"], "thumbs/"),
        (["a/test_1.jpg", "a/test_2.jpg", "b/test_3.jpg"], "a/test_1.jpg"),
    ],
)
def test_what_is_no_image_of_a_class_stops(odd, words, tmp_path):
    source, dataset = images_at(tmp_path / "in", *GOOD, *odd), tmp_path / "ds"
    answer = attempt("pack", source, dataset, "--split", "train=1")
    assert words in answer["error"].splitlines()[0]
    assert not dataset.exists()
    assert cli_json(*answer["try"][0])["warnings"] == []
    assert sorted(contents_of(dataset)) == GOOD
    assert cli_json(*answer["try"][-1], "--overwrite")["packed"] == len(GOOD + odd)
    options = answer["suggestions"][0]["options"]
    assert shardline.pack(source, tmp_path / "from Python", **options)["packed"] == len(GOOD)


def test_a_test_folder_among_the_classes_becomes_the_test_split(tmp_path):
    source = images_at(tmp_path / "in", *GOOD, "test/a/8.jpg", "test/b/9.jpg")
    cli(*attempt("pack", source, tmp_path / "ds")["try"][0])
    tested = [name for name, found in contents_of(tmp_path / "ds").items() if found[0] == "test"]
    assert sorted(tested) == ["a/8.jpg", "b/9.jpg"]


def test_a_suggestion_also_mends_what_would_stop_it(tmp_path):
    names = [*GOOD, "unlabeled/1.jpg", "a/masks/1.png"]
    source = images_at(tmp_path / "in", *(f"download/{name}" for name in names))
    for command in reversed(attempt("pack", source, tmp_path / "ds", "--dry-run")["try"]):
        report = cli_json(*command)
    assert (report["classes"], report["ignored_by_reason"]) == (["a", "b"], {"left_out": 2})


@pytest.mark.parametrize("twin", ["Daisy", "daisy.", "daisy ", "\uff44aisy"])
@pytest.mark.parametrize("kind", ["folders", "zip"])
def test_two_spellings_of_a_class_stop_and_can_be_merged(twin, kind, tmp_path):
    files = {f"{c}/{i}.jpg": JPEG for c in ("daisy", "rose", twin) for i in range(2)}
    source = (
        archive(tmp_path / "a.zip", files) if kind == "zip" else unpacked(tmp_path / "in", files)
    )
    answer = attempt("pack", source, tmp_path / "ds", "--split=train=1")
    assert "nearly the same" in answer["error"]
    report = cli_json(*answer["try"][0])
    assert (report["classes"], report["packed"]) == (["daisy", "rose"], 6)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["daisy", "DAISY", "rose"], ["daisy", "rose"]),
        (["A", "a", "b"], ["A", "a", "b"]),
        (["scab", "rust", "scab rust"], ["rust", "scab"]),
        (["Cardigan", "cardigan", *(f"n{i}" for i in range(100))], None),
    ],
)
def test_the_first_command_gives_a_label_files_classes(labels, classes, tmp_path):
    rows = {f"{i}.jpg": label for i, label in enumerate(labels * 2)}
    table = images_at(tmp_path / "in", *rows) / "rows.csv"
    table.write_text("path,label\n" + "".join(f"{name},{label}\n" for name, label in rows.items()))
    answer = attempt("pack", table, tmp_path / "ds", "--dry-run")
    assert cli_json(*answer["try"][0])["classes"] == (classes or sorted(labels))


def test_letters_in_a_wrapper_pack_with_the_one_command(tmp_path):
    source = images_at(tmp_path / "in", *(f"all/{c}/{i}.jpg" for c in "Aab" for i in range(2)))
    answer = attempt("pack", source, tmp_path / "ds", "--dry-run")
    assert cli_json(*answer["try"][0])["classes"] == ["A", "a", "b"]


@pytest.mark.parametrize("above", [[""], ["train/", "test/"], ["set/train/", "set/test/"]])
def test_the_innermost_folder_is_offered_where_files_are_named_after_it(above, tmp_path):
    folders = ["Fruit/Pear/Anjou", "Fruit/Pear/Kaiser", "Fruit/Kiwi", "Greens/Leek", "Greens/Kale"]
    classes = [folder.split("/")[-1] for folder in folders]
    names = [
        f"{top}{folder}/{label}_{i}.jpg"
        for top in above
        for folder, label in zip(folders, classes, strict=True)
        for i in range(2)
    ]
    answer = attempt("pack", images_at(tmp_path / "in", *names), tmp_path / "ds", "--dry-run")
    assert cli_json(*answer["try"][0])["classes"] == sorted(classes)


@pytest.mark.parametrize(
    ("folders", "table", "strays"),
    [(["src/data/img"], "src/data/labels.csv", ["doc/cover.jpg"]), (["x", "y"], "labels.csv", [])],
)
def test_a_label_file_that_the_folders_hide_is_offered(folders, table, strays, tmp_path):
    rows = {f"{folders[i // 60 % len(folders)]}/{i}.jpg": "ab"[i % 2] for i in range(120)}
    source = images_at(tmp_path / "in", *rows, *strays)
    text = "".join(f"{name.removeprefix('src/data/')},{label}\n" for name, label in rows.items())
    (source / table).write_text("path,label\n" + text)
    answer = attempt("pack", source, tmp_path / "ds", "--dry-run")
    assert cli_json(*answer["try"][0])["classes"] == ["a", "b"]


def test_a_label_file_that_agrees_with_the_folders_is_no_doubt(tmp_path):
    source = images_at(tmp_path / "in", *GOOD)
    (source / "labels.csv").write_text("path,label\n" + "".join(f"{n},{ord(n[0])}\n" for n in GOOD))
    assert cli_json("pack", source, tmp_path / "ds", "--dry-run")["classes"] == ["a", "b"]


@pytest.mark.parametrize("name", ["labels.json", "Annotations/0.xml", "labels/0.txt"])
def test_labels_in_a_file_that_is_not_read_lead_to_the_recipes(name, tmp_path):
    source = images_at(tmp_path / "in", *(f"data/{i}.jpg" for i in range(4)))
    unpacked(source, {name: b'{"classes": ["a", "b"], "labels": {"0": 1}}'})
    assert f"in {name}, docs/data/recipes.md" in attempt("pack", source, tmp_path / "ds")["error"]


def test_json_that_knows_nothing_of_the_folders_leads_to_the_recipes(tmp_path):
    source = images_at(tmp_path / "in", *GOOD)
    (source / "labels.json").write_text(json.dumps(dict.fromkeys(GOOD, "ripe")))
    assert "docs/data/recipes.md" in attempt("pack", source, tmp_path / "ds")["error"]
    (source / "labels.json").write_text(json.dumps({name: name[0] for name in GOOD}))
    assert cli_json("pack", source, tmp_path / "ds")["classes"] == ["a", "b"]


def test_names_with_backslashes_get_a_layout_that_matches(tmp_path):
    source = images_at(tmp_path / "in", *("photos\\" + name.replace("/", "\\") for name in GOOD))
    report = cli_json(*attempt("pack", source, tmp_path / "ds")["try"][0])
    assert (report["classes"], report["packed"]) == (["a", "b"], len(GOOD))


def test_no_suggestion_is_the_command_that_was_given(tmp_path):
    source = unpacked(tmp_path / "in", {f"data/{name}": JPEG for name in GOOD})
    given = ["pack", source, tmp_path / "ds", "--layout", "data/{class}/**", "--ignore", "**/*.jpg"]
    assert attempt(*given).keys() & {"error", "try"} == {"error"}


@pytest.mark.parametrize(
    "names",
    [
        ["cats/1.jpg", "cats/2.jpg"],
        ["cats/1.jpg", "cats/2.jpg", "cats/indoor/3.jpg"],
        ["train/1.jpg", "bus/2.jpg", "car/3.jpg"],
        ["bullet train/1.jpg", "test tube/2.jpg", "a/1.jpg", "b/1.jpg", "c/1.jpg"],
        ["a/images/1.jpg", "b/images/1.jpg"],
        ["ill/p1/1.jpg", "ill/p2/1.jpg", "well/p3/1.jpg", "well/p4/1.jpg"],
        ["mask/1.jpg", "no_mask/1.jpg"],
        ["masks/1_mask.jpg", "faces/1.jpg"],
        ["hot dog/1.jpg", "dog/1.jpg"],
        ["valid/1.jpg", "invalid/1.jpg"],
        ["label/1.jpg", "no_label/1.jpg"],
        [f"{c}/{c}_{i}.jpg" for c in ("test_tube", "flask", "beaker") for i in range(3)],
        ["a/test.jpg", "a/1.jpg", "b/1.jpg"],
        [f"{c}/{c}{p}/{c}{p}_1.jpg" for c in ("ill", "well") for p in range(3)],
    ],
)
def test_sound_folders_raise_no_doubt(names, tmp_path):
    report = cli_json(
        "pack", images_at(tmp_path / "in", *names), tmp_path / "ds", "--split=train=1"
    )
    assert (report["packed"], report["warnings"], report.get("try")) == (len(names), [], None)


def test_a_label_file_beside_the_images_is_offered(tmp_path):
    source = images_at(
        tmp_path / "in", *(f"{s}_images/{i}.jpg" for s in ("train", "test") for i in range(4))
    )
    (source / "train.csv").write_text("id,label\n0,a\n1,a\n2,b\n3,b\n")
    (source / "sample_submission.csv").write_text("id,label\n0,x\n1,y\n2,x\n3,x\n")
    commands = attempt("pack", source, tmp_path / "ds")["try"]
    assert [command[1] for command in commands] == [str(source / "train.csv"), str(source)]
    assert cli_json(*commands[0])["classes"] == ["a", "b"]


def test_an_unread_format_is_rejected_by_name(tmp_path):
    source = images_at(tmp_path / "in", "a/1.jpg", "b/2.jpg")
    unpacked(source, {"c/1.jxl": b"\xff\x0a", "d/scan": bytes(128) + b"DICM", "e/TODO": b"?"})
    report = cli_json("pack", source, tmp_path / "ds", "--split=train=1")
    assert (report["classes"], report["rejected_by_reason"]) == (["a", "b"], {"unsupported": 2})
    assert "2 classes are lost, as every image was rejected: c, d" in report["warnings"][0]
    details = (tmp_path / "ds/rejected.jsonl").read_text()
    assert "JPEG XL" in details
    assert "DICOM" in details
    for name in "abc":
        shutil.rmtree(source / name)
    assert "DICOM" in attempt("pack", source, tmp_path / "other")["error"]
