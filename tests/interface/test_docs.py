"""The reference's examples run, and the whole manual's flags and links exist.

Those that need a bucket or a TPU's compiler stop at their flags. test_guides.py runs the guides.
"""

import functools
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import keras
import pytest
import tensorflow as tf

import shardline
from foreign import imagenet
from shardline import job
from support import ROOT, archive, class_folders, cli, encode, picture, write
from trainer import COLOURS, describe, run, tinted

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
PROGRAMS = Path(shardline.__file__).parent / "bin"
TINY = "--model small --size 16"
# These run in this process, which has loaded TensorFlow, and with these flags added.
JOBS = {
    "run|train": f"{TINY} --epochs 1 --batch-size 2",
    "predict|evaluate|export|embed|audit.* --deep": "",
}


def blocks(language):
    for page in (page for page in PAGES if page.parent.name != "guides"):
        found = re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)
        for number, block in enumerate(found):
            yield pytest.param(block, id=f"{page.stem}-{number}")


def is_local(example):
    return not re.search(r"gs://|google|--project", example)


def runs_here(block):
    """The README's Python runs in test_api.py, and the recipes in test_recipes.py."""
    return is_local(block.values[0]) and not block.id.startswith(("README", "recipes"))


def commands_in(text):
    return re.findall(r"^ *(shardline [a-z].*)", text.replace("\\\n", " "), re.M)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Everything that the examples take as given."""
    root = tmp_path_factory.mktemp("examples")
    photos = root / "photos"
    for label, name in enumerate(("cat", "dog")):
        for i in range(20):
            write(photos / name / f"{i}.jpg", tinted([label, i], [*COLOURS.values()][label]))
    for i in range(8):
        write(root / f"unlabelled/{i}.jpg", encode(picture(i)))
    rows = [f"{p.relative_to(root)},{p.parent.name},{p.stem}" for p in photos.glob("*/*")]
    for name, column in (("labels.csv", "number"), ("scans.csv", "patient_id")):
        write(root / name, "\n".join([f"path,label,{column}", *rows]).encode())
    for name in (
        "photo.jpg",
        "new-photo.jpg",
        "ILSVRC/Data/CLS-LOC/train/n01/a.JPEG",
        "ILSVRC/Data/CLS-LOC/val/b.JPEG",
        *(f"scans/ill/patient{i}_a.jpg" for i in range(9)),
    ):
        write(root / name, encode(picture(0)))
    write(root / "LOC_val_solution.csv", b"ImageId,PredictionString\nb,n01 1 2 3 4\n")
    class_folders(root / "download/training_set/x", {"cat": 2, "dog": 2})
    archive(
        root / "photos.zip",
        {str(p.relative_to(photos)): p.read_bytes() for p in photos.glob("*/*")},
    )
    archive(root / "shards/train-000.tar", {"1.jpg": encode(picture(0)), "1.cls": b"0"})
    imagenet(root / "imagenet-shards")
    split = "--split=train=0.5,validation=0.4,test=0.1"
    run("run", photos, root / "out", *TINY.split(), "--epochs=40", split)
    return root


@pytest.fixture
def workspace(files, tmp_path, monkeypatch, block):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "here"))
    if re.search(r"shardline (run|train) .* out/?\s", block):
        shutil.rmtree("out")
    for name in ("dataset", "ds", "other-ds"):
        if not re.search(rf"shardline pack \S+ {name}/?\s", block):
            cli("pack", "photos", name)


@pytest.mark.usefixtures("workspace")
@pytest.mark.parametrize("block", [b for b in blocks("sh") if commands_in(b.values[0])])
def test_commands_run(block):
    environment = {"PATH": f"{PROGRAMS}:{os.environ['PATH']}", "SHARDLINE_PYTHON": "echo"}
    for command in filter(is_local, commands_in(block)):
        quicker = [flags for key, flags in JOBS.items() if re.match(f"shardline ({key})", command)]
        if quicker and "--compile-for" not in command:
            job.run(describe(*shlex.split(f"{re.split(' [>#]', command)[0]} {quicker[0]}")[1:]))
        else:
            subprocess.run(["bash", "-c", command], env=os.environ | environment, check=True)


@pytest.mark.usefixtures("workspace")
@pytest.mark.parametrize("block", [b for b in blocks("python") if runs_here(b)])
def test_python_runs(block):
    model = keras.Sequential([keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(2)])
    model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    exec(block, {"model": model, "keras": keras, "tf": tf})


@pytest.mark.usefixtures("workspace")
@pytest.mark.parametrize("block", list(blocks("toml")))
def test_config_files_are_taken(block):
    cli("pack", "photos", "new", "--config", write(Path("example.toml"), block.encode()))


@functools.cache
def flags_of(command):
    return set(re.findall(r"--[a-z-]+", cli(command, "--help-all").stdout))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_flags_and_links_exist(page):
    text = page.read_text()
    for command in commands_in(text):
        ours = re.split(r" -- | #", command)[0]
        assert set(re.findall(r" (--[a-z-]+)", ours)) <= flags_of(command.split()[1]), command
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], path


def test_the_readme_links_to_every_page():
    linked = re.findall(r"\]\((docs/.*?\.md)", (ROOT / "README.md").read_text())
    assert {ROOT / path for path in linked} == set(PAGES[1:])


def test_the_cpp_page_quotes_the_example_that_is_compiled():
    (block,) = blocks("cpp")
    example = (ROOT / "examples/cpp/pack_and_load.cc").read_text()
    assert " ".join(block.values[0].split()) in " ".join(example.split())


def test_the_python_page_names_all_of_the_api():
    page = (ROOT / "docs/api/python.md").read_text()
    members = [name for name in dir(shardline.Dataset) if not name.startswith("_")]
    for name in [*shardline.__all__, *members]:
        assert re.search(rf"`(@?shardline\.)?{name}[(`]", page), name


def test_the_jpeg_index_is_as_its_page_says(tmp_path):
    write(tmp_path / "in/a/1.jpg", encode(picture(0, (72, 8)).convert("L")))
    cli("pack", tmp_path / "in", tmp_path / "ds", "--split=train=1")
    (record,) = tf.data.TFRecordDataset(str(tmp_path / "ds/train-00000-of-00001.tfrecord"))
    features = tf.train.Example.FromString(record.numpy()).features.feature
    jpeg, index = (
        features[key].bytes_list.value[0] for key in ("image/encoded", "shardline/jpeg_index")
    )
    first, second = (int.from_bytes(index[at : at + 6], "little") for at in (1, 7))
    scan = jpeg[jpeg.index(b"\xff\xda") + 10 : -2]
    assert (index[0], len(index)) == (1, 13)
    assert first % 2**15 + second % 2**15 == 8 * len(scan)
    assert [first >> at & 2047 for at in (15, 26, 37)] == [1024] * 3
    eighth_block = tf.io.decode_jpeg(jpeg).numpy()[:, 56:64].mean()
    dc_step = jpeg[jpeg.index(b"\xff\xdb") + 5]
    assert 128 + ((second >> 15 & 2047) - 1024) * dc_step / 8 == pytest.approx(eighth_block, abs=1)
