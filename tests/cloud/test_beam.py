"""Packing on Beam's FnApiRunner: in this process, and in several through the program."""

import json
import os
import shutil
import signal
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import apache_beam as beam
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.worker.statesampler import get_current_instruction_id
from apache_beam.testing.util import assert_that, equal_to

import shardline
from beam_support import PACK, PACK_FLAGS, lines_of, messy_photos, wait_for, workers_of
from shardline import _engine, job
from shardline._base import escapes
from shardline.beam import Pack
from shardline.beam._worker import Failure, Worker, worker_pool_of
from support import PROGRAM, class_folders, cli, cli_json, files_of, rejections, write

TWO_PROCESSES = ["--runner", "beam", "--", "--direct_num_workers=2"]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return messy_photos(tmp_path_factory.mktemp("photos"))


@pytest.fixture(scope="module")
def local(photos, tmp_path_factory):
    """The report and files of a local pack."""
    dataset = tmp_path_factory.mktemp("local")
    return shardline.pack(photos, dataset, **PACK, progress=False), files_of(dataset)


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    """A worker in this process sets it."""
    monkeypatch.setenv("SHARDLINE_PYTHON", "python3")


def pipeline(*flags):
    return beam.Pipeline("FnApiRunner", PipelineOptions(list(flags)))


def pack_on_beam(source, dataset, *flags, **options):
    """Returns the counters."""
    graph = pipeline(*flags)
    _ = graph | Pack(source, dataset, **options)
    counters = graph.run().metrics().query()["counters"]
    return Counter({counter.key.metric.name: counter.result for counter in counters})


@pytest.fixture
def launch(capsys):
    """Runs the launcher here, as a process of its own takes seconds to import Beam."""

    def run(source, dataset, status=0, **options):
        request = json.dumps(escapes.plain_arguments(dict(options, source=source, dataset=dataset)))
        description = {
            "version": job.JOB_VERSION,
            "command": "pack",
            "options": json.loads(_engine.native().steps.check_options(request)),
            "beam": {
                "runner": "beam",
                **dict.fromkeys(["project", "region", "wheel"], ""),
                "max_reads_per_second": None,
                "flags": ["--runner=FnApiRunner"],
            },
        }
        assert job.main([json.dumps(description)]) == status
        return capsys.readouterr()

    return run


def test_several_processes_give_the_bytes_and_report_of_a_local_pack(photos, local, tmp_path):
    report, files = local
    assert b"" in [data for name, data in files.items() if name.endswith(".tfrecord")]
    process = cli("pack", photos, tmp_path, "--json", *PACK_FLAGS, *TWO_PROCESSES)
    assert json.loads(process.stdout) == report | {"dataset": str(tmp_path)}
    assert files_of(tmp_path) == files
    assert "Traceback" not in process.stderr


def test_a_killed_worker_loses_nothing_from_bucket_to_bucket(photos, local, strict_gcs):
    source = strict_gcs.upload(photos, "raw")
    strict_gcs.server.latency = 0.03
    command = ["pack", source, strict_gcs / "ds", *PACK_FLAGS, *TWO_PROCESSES]

    def finished():
        blobs = list(strict_gcs.blobs.values())
        receipts = [blob for blob in blobs if blob.name.endswith(".receipt.json")]
        return {blob.name: blob.generation for blob in receipts}

    with subprocess.Popen(
        [PROGRAM, *command], stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        try:
            kept = wait_for(finished, process)
            first, _second = workers_of(process)
            os.kill(first, signal.SIGKILL)
            errors = process.communicate(timeout=60)[1]
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == 1
    assert "run the same command to resume" in errors.splitlines()[-1]
    assert "Traceback" not in errors
    assert "ds/manifest.json" not in strict_gcs.blobs

    strict_gcs.server.latency = 0
    cli(*command)
    assert strict_gcs.files_of("ds") == local[1]
    assert kept.items() <= finished().items()


def test_buckets_on_an_independent_server(photos, local, fake_gcs):
    pack_on_beam(fake_gcs.upload(photos, "raw"), fake_gcs / "ds", **PACK)
    assert fake_gcs.files_of("ds") == local[1]


def test_the_transform_fits_between_others(photos, local, tmp_path):
    def make_source(_):
        (tmp_path / "made").symlink_to(photos)

    with pipeline() as graph:
        made = graph | beam.Create([None]) | beam.Map(make_source)
        report = made | Pack(tmp_path / "made", tmp_path / "ds", **PACK)
        assert_that(report, equal_to([local[0] | {"dataset": str(tmp_path / "ds")}]))


def test_counters(photos, local, tmp_path):
    counters = pack_on_beam(photos, tmp_path, **PACK)
    size = sum(len(data) for name, data in local[1].items() if name.endswith(".tfrecord"))
    assert [counters[name] for name in ("packed", "rejected", "bytes")] == [43, 2, size]


def test_a_label_file_with_stratified_splits_under_a_name_that_is_not_utf8(tmp_path):
    folder = class_folders(tmp_path / os.fsdecode(b"caf\xe9"), {"all": 20})
    rows = "".join(f"all/{i:04}.jpg,{'ab'[i % 2]}\n" for i in range(21))
    labels = write(folder / "labels.csv", f"path,label\n{rows}".encode())
    dataset = tmp_path / os.fsdecode(b"b\xe9am")
    shardline.pack(labels, tmp_path / "local", stratify=True, progress=False)
    assert pack_on_beam(labels, dataset, stratify=True)["rejected"] == 1
    assert files_of(dataset) == files_of(tmp_path / "local")


def test_repeated_tasks_change_nothing_and_count_no_rejection_twice(tmp_path):
    source = class_folders(tmp_path / "photos", {"cats": 20, "dogs": 20})
    for i in range(15):
        write(source / "cats" / f"bad{i}.jpg", b"no image")
    shardline.pack(source, tmp_path / "local", **PACK, progress=False)
    pack_on_beam(source, tmp_path / "ds", "--direct_runner_bundle_repeat=2", **PACK)
    assert files_of(tmp_path / "ds") == files_of(tmp_path / "local")


def test_twins_may_write_the_same_shards_at_once(photos, local, strict_gcs, monkeypatch):
    write_once = Worker.write

    def write_twice(*arguments):
        with ThreadPoolExecutor(2) as pool:
            first, second = (pool.submit(write_once, *arguments) for _ in range(2))
        assert first.result() == second.result()
        return first.result()

    monkeypatch.setattr(Worker, "write", write_twice)
    strict_gcs.server.latency = 0.002
    pack_on_beam(strict_gcs.upload(photos, "raw"), strict_gcs / "ds", **PACK)
    assert strict_gcs.files_of("ds") == local[1]


def test_dry_run_then_pack_then_nothing_then_overwrite(photos, tmp_path, launch):
    dataset = tmp_path / "ds"
    assert (
        launch(photos, dataset, dry_run=True).out
        == cli("pack", photos, dataset, "--dry-run").stdout
    )
    assert not dataset.exists()

    assert launch(photos, dataset).out.startswith("Packed ")
    written = {path: path.stat().st_mtime_ns for path in dataset.rglob("*")}
    assert launch(photos, dataset).out == cli("pack", photos, dataset).stdout
    assert {path: path.stat().st_mtime_ns for path in dataset.rglob("*")} == written

    assert "--seed was 0 and is now 1" in launch(photos, dataset, seed=1, status=1).err
    launch(photos, dataset, seed=1, overwrite=True)
    assert cli_json("pack", photos, dataset, "--seed", 1)["up_to_date"]


def test_errors_read_as_in_a_local_pack(photos, tmp_path, launch):
    def check(status, source, **options):
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        expected = cli("pack", source, tmp_path / "ds", *flags, status=status).stderr
        errors = launch(source, tmp_path / "ds", status, **options).err
        assert lines_of(errors)[1:] == expected.splitlines()[-1:]

    check(1, tmp_path / "absent")
    check(2, photos, group_by="patient")
    check(1, write(tmp_path / "empty" / "cats" / "Thumbs.db", b"litter").parent.parent)


def test_too_many_rejections_stop_the_job_until_the_limit_is_raised(tmp_path, launch):
    source = class_folders(tmp_path / "photos", {"cats": 20, "dogs": 20})
    for i in range(30):
        write(source / "cats" / f"bad{i}.jpg", b"no image")
    assert "over --max-rejected 5%" in launch(source, tmp_path / "ds", status=1, **PACK).err
    assert not (tmp_path / "ds" / "manifest.json").exists()
    launch(source, tmp_path / "ds", max_rejected="50%", **PACK)


def test_a_refusal_is_tried_once_and_then_fails_the_pipeline(photos, strict_gcs, monkeypatch):
    source = strict_gcs.upload(photos, "raw")
    assign = Worker.assign

    def revoke_access(*arguments):
        strict_gcs.server.forbidden = True
        strict_gcs.server.requests.clear()
        return assign(*arguments)

    monkeypatch.setattr(Worker, "assign", revoke_access)
    with pytest.raises(Exception, match="roles/storage"):
        pack_on_beam(source, strict_gcs / "ds", **PACK)
    assert len(strict_gcs.server.requests) == 1


def test_an_outage_is_left_for_the_runner_to_retry(photos, strict_gcs, launch):
    strict_gcs.server.choose_fault = lambda request: "503"
    with pytest.raises(Exception, match="503") as raised:
        pack_on_beam(strict_gcs / "raw", strict_gcs / "ds")
    assert "Survey" in str(raised.value)
    (line,) = lines_of(launch(strict_gcs / "raw", strict_gcs / "ds", status=1).err)[1:]
    assert line.startswith("error: ")
    assert "503" in line
    assert "while running" not in line


def test_the_billing_project_travels_with_the_job(photos, strict_gcs, monkeypatch):
    source = strict_gcs.upload(photos, "raw")
    strict_gcs.server.payer = "payer"
    monkeypatch.setenv("SHARDLINE_BILLING_PROJECT", "payer")
    graph = pipeline()
    _ = graph | Pack(source, strict_gcs / "ds")
    monkeypatch.delenv("SHARDLINE_BILLING_PROJECT")
    graph.run()
    assert "ds/manifest.json" in strict_gcs.blobs
    monkeypatch.setenv("SHARDLINE_BILLING_PROJECT", "")
    assert cli_json("pack", source, strict_gcs / "ds", "--billing-project", "payer")["up_to_date"]


def test_a_worker_keeps_to_its_share_of_the_reads(photos, strict_gcs):
    source = strict_gcs.upload(photos, "raw")
    times = []
    strict_gcs.server.choose_fault = lambda request: (
        times.append(time.monotonic()) if request.method == "GET" else None
    )
    pack_on_beam(source, strict_gcs / "ds", "--max_num_workers=20", max_reads_per_second=1000)
    assert len(times) / (times[-1] - times[0]) <= 1000 / 20 * 1.2


def test_worker_processes_divide_the_cores():
    pool = worker_pool_of(
        pipeline("--direct_running_mode=multi_processing", "--direct_num_workers=4")
    )
    assert (pool.processes(16), pool.threads_per_process(16)) == (4, 4)
    assert worker_pool_of(pipeline()).threads_per_process(16) == 16


def test_a_flat_prefix_is_listed_by_range_in_bounded_batches(strict_gcs, monkeypatch):
    for i in range(6000):
        strict_gcs.put(f"raw/cats/{i:05}{'x' * 500}.jpg", b"unread")
    strict_gcs.put("raw/dogs/0.jpg", b"unread")
    list_part = Worker.list_part
    parts = []

    def watch(worker, part):
        parts.append(list(list_part(worker, part)))
        return parts[-1]

    monkeypatch.setattr(Worker, "list_part", watch)
    pack_on_beam(strict_gcs / "raw", strict_gcs / "ds", dry_run=True)
    sizes = [[len(batch) for batch in part[:-1]] for part in parts]
    assert max(map(sum, sizes)) < sum(map(sum, sizes)) / 2
    assert max(map(len, sizes)) > 1
    assert max(size for part in sizes for size in part) < 260 << 10


def test_shard_tasks_spread_over_all_workers(photos, tmp_path, monkeypatch):
    """Fusion must not keep the fan-out from one plan on the worker that made it."""
    write_shard = Worker.write
    harnesses = Counter()

    def watch(*arguments):
        harnesses[get_current_instruction_id()] += 1
        return write_shard(*arguments)

    monkeypatch.setattr(Worker, "write", watch)
    flags = ["--direct_running_mode=multi_threading", "--direct_num_workers=3"]
    pack_on_beam(photos, tmp_path, *flags, **PACK)
    assert list(harnesses.values()) == [4, 4, 4]


def test_only_paths_are_shuffled(tmp_path):
    def pack(name, size):
        source = class_folders(tmp_path / name, {"cats": 5, "dogs": 5}, size)
        return pack_on_beam(source, tmp_path / f"{name}-ds")

    small, large = pack("small", (16, 16)), pack("large", (1600, 1200))
    assert large["bytes"] > 30 * small["bytes"]
    assert 0 < large["shuffled_bytes"] <= small["shuffled_bytes"] + 10 * 4


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--runner", "spark"], "--runner"),
        (["--no-wait"], "--no-wait needs --runner dataflow"),
        (["--wheel", "a.whl"], "--wheel needs --runner beam or dataflow"),
        (["--", "--direct_num_workers=2"], "needs --runner beam or dataflow"),
        (["--stratify", "third"], "unexpected argument 'third'"),
        (["--runner", "dataflow"], "Dataflow's workers cannot reach"),
    ],
)
def test_flags_that_do_not_fit_the_runner(photos, tmp_path, flags, complaint):
    assert complaint in cli("pack", photos, tmp_path, *flags, status=2).stderr


def test_late_attempts_at_every_step_leave_the_dataset_alone(photos, tmp_path, monkeypatch):
    attempts = []
    for name in ("plan", "write", "commit"):

        def record(*arguments, step=getattr(Worker, name)):  # noqa: B008
            attempts.append(lambda: step(*arguments))
            return step(*arguments)

        monkeypatch.setattr(Worker, name, record)
    source = shutil.copytree(photos, tmp_path / "in")
    assign = Worker.assign

    def hide_a_file(*arguments):
        if (source / "cats/0000.jpg").exists():
            (source / "cats/0000.jpg").rename(tmp_path / "hidden")
        return assign(*arguments)

    monkeypatch.setattr(Worker, "assign", hide_a_file)
    dataset = tmp_path / "ds"
    pack_on_beam(source, dataset, overwrite=True, **PACK)
    assert rejections(dataset)["cats/0000.jpg"] == "changed"
    committed = {path: path.stat().st_mtime_ns for path in dataset.rglob("*")}

    (tmp_path / "hidden").rename(source / "cats/0000.jpg")
    assert not [result for attempt in attempts if isinstance(result := attempt(), Failure)]
    assert {path: path.stat().st_mtime_ns for path in dataset.rglob("*")} == committed


def test_many_tags_are_stratified_as_in_a_local_pack(tmp_path):
    folder = class_folders(tmp_path / "in", {"all": 60}, (8, 8))
    rows = "".join(f"all/{i:04}.jpg,a{i % 7} b{i % 11}\n" for i in range(60))
    labels = write(folder / "labels.csv", f"path,label\n{rows}".encode())
    options = {"stratify": True, "label_separator": " "}
    report = shardline.pack(labels, tmp_path / "local", **options, progress=False)
    assert [split["records"] for split in report["splits"].values()] == [48, 6, 6]
    pack_on_beam(labels, tmp_path / "ds", **options)
    assert files_of(tmp_path / "ds") == files_of(tmp_path / "local")
