"""The hardware advisor, through the program."""

import json
import os
import re
import shlex
import statistics

import pytest

from support import ROOT, class_folders, cli, cli_json, write

PHOTOS = ("--images", "2M", "--image-size", "341x256", "--model", "ResNet50", "--epochs", 30)


def advise(*flags, **options):
    return cli_json("advise", *PHOTOS, *flags, **options)


def row(advice, name):
    return next(e for e in advice["estimates"] if (e["accelerator"], e["workers"]) == (name, 1))


def speed(advice, name):
    return row(advice, name)["images_per_second"]["typical"]


@pytest.fixture
def catalogue():
    return cli_json("advise", "--print-catalogue")


def test_machines_have_the_shapes_that_vertex_ai_takes():
    machines = {m["name"]: m for m in cli_json("advise", "--list")["machines"]}
    keys = ("machine_type", "accelerator_type", "accelerator_count", "tpu_topology", "pod")
    expected = {
        "cpu": ("n1-standard-8", None, None, None, False),
        "v100:1": ("n1-standard-8", "NVIDIA_TESLA_V100", 1, None, False),
        "tpu-v3:32": ("cloud-tpu", "TPU_V3", 32, None, True),
        "tpu-v5e:8": ("ct5lp-hightpu-8t", None, None, "2x4", False),
        "tpu-v5e:16": ("ct5lp-hightpu-4t", None, None, "4x4", True),
    }
    assert {name: tuple(machines[name][key] for key in keys) for name in expected} == expected
    assert machines["tpu-v3:32"]["regions"] == ["europe-west4"]
    assert all(m["spot_allowed"] != m["pod"] for m in machines.values())


def test_estimates_are_ranges_and_unpublished_rows_are_marked():
    advice = advise()
    for estimate in advice["estimates"]:
        hours, price = estimate["hours"], estimate["machine"]["usd_per_hour"]
        assert hours["low"] < hours["typical"] < hours["high"]
        assert estimate["usd"]["high"] == pytest.approx(hours["high"] * price, rel=0.01)
    assert row(advice, "v100:1")["measured"]
    assert not row(advice, "t4:1")["measured"]
    text = cli("advise", *PHOTOS, "--all").stdout
    assert "t4:1 *" in text
    assert "v100:1 *" not in text


def test_a_deadline_takes_the_cheapest_and_a_budget_the_fastest():
    advice = advise("--deadline", "120m")
    in_time = [e["usd"]["high"] for e in advice["estimates"] if e["hours"]["high"] <= 2]
    assert advice["recommended"]["usd"]["high"] == min(in_time)
    advice = advise("--budget", "$100")
    affordable = [e["hours"]["high"] for e in advice["estimates"] if e["usd"]["high"] <= 100]
    assert advice["recommended"]["usd"]["high"] <= 100
    assert advice["recommended"]["hours"]["high"] <= 1.05 * min(affordable)
    assert advice["meets_limits"]
    assert not advise("--budget", "0.01")["meets_limits"]


def test_large_photos_are_limited_by_input_until_resized():
    large, small = advise("--image-size", "4000x3000"), advise()
    assert (row(large, "v100:1")["bottleneck"], large["resize"]) == ("storage", 256)
    assert row(large, "tpu-v3:8")["bottleneck"] == "storage"
    assert (row(small, "v100:1")["bottleneck"], small["resize"]) == ("accelerator", None)


def test_a_slower_decoder_becomes_the_bottleneck(catalogue, tmp_path):
    slower = catalogue | {
        "assumptions": catalogue["assumptions"] | {"decode_seconds_per_mb": 0.015}
    }
    path = write(tmp_path / "slower.json", json.dumps(slower).encode())
    advice = advise("--image-size", "4000x3000", "--catalogue", path)
    assert row(advice, "v100:1")["bottleneck"] == "decoding"


def test_only_tensorflow_puts_a_pod_on_the_slower_engine():
    usual, stock = (advise("--model", "small", *flags) for flags in ([], ["--backend=tensorflow"]))
    assert row(stock, "tpu-v3:32")["bottleneck"] == "decoding"
    assert speed(stock, "tpu-v3:32") < speed(usual, "tpu-v3:32")
    assert speed(stock, "tpu-v3:8") == speed(usual, "tpu-v3:8")
    assert not any("v6e" in estimate["accelerator"] for estimate in stock["estimates"])


def test_the_choice_keeps_to_memory_batch_and_region():
    advice = advise("--batch-size", 1020, "--region", "asia-east1", "--deadline", 1)
    assert not row(advice, "v100:1")["fits"]
    assert advice["recommended"]["fits"]
    assert 1020 % advice["recommended"]["machine"]["devices"] == 0
    assert "tpu-v3:8" not in {e["accelerator"] for e in advice["estimates"]}


def test_a_dataset_gives_the_images_and_its_name_stays_one_word(tmp_path):
    dataset = tmp_path / "it's $(a) dataset"
    cli("pack", class_folders(tmp_path / "in", {"a": 3, "b": 3}), dataset, "--split", "train=1")
    advice = cli_json("advise", dataset)
    assert (advice["workload"]["images"], advice["workload"]["image_width"]) == (6, 64)
    words = shlex.split(advice["submit"])
    assert words[:3] == ["shardline", "submit", str(dataset)]
    assert words[words.index("--accelerator") + 1] == advice["recommended"]["accelerator"]


def test_a_heavier_model_or_size_is_slower():
    usual = speed(advise(), "v100:1")
    assert speed(advise("--size", 448), "v100:1") == pytest.approx(usual / 4, rel=0.1)
    own = advise("--model", "mine:net", "--gflops", 7.8)
    assert speed(own, "v100:1") == pytest.approx(usual / 2, rel=0.1)


def test_published_figures_are_predicted_without_being_seen(catalogue, tmp_path):
    result = cli_json("advise", "--accuracy")
    errors = [abs(f["predicted"]["typical"] / f["published"] - 1) for f in result["figures"]]
    assert result["median_error"] == pytest.approx(statistics.median(errors), abs=0.001)
    assert result["median_error"] < 0.25

    catalogue["resnet50_figures"][0]["images_per_second"] *= 10
    path = write(tmp_path / "mine.json", json.dumps(catalogue).encode())
    changed = cli_json("advise", "--accuracy", "--catalogue", path)["figures"]
    assert changed[0]["predicted"] == result["figures"][0]["predicted"]
    assert changed[1]["predicted"] != result["figures"][1]["predicted"]


def test_a_users_catalogue_replaces_ours_and_is_checked(catalogue, tmp_path):
    def use(price, status):
        catalogue["families"]["cpu"]["machines"][0]["usd_per_hour"] = price
        path = write(tmp_path / "mine.json", json.dumps(catalogue).encode())
        environment = os.environ | {"SHARDLINE_CATALOGUE": str(path)}
        return cli_json("advise", "--list", env=environment, status=status)

    assert use(7, status=0)["machines"][0]["usd_per_hour"] == 7
    assert 'mine.json is malformed: "usd_per_hour"' in use(-1, status=1)["error"]


@pytest.mark.parametrize(("wait", "bottleneck"), [(0.01, "accelerator"), (0.6, "storage")])
def test_a_finished_run_calibrates_its_machine(tmp_path, wait, bottleneck):
    options = {"model": "resnet50", "size": 224, "batch_size": 256}
    write(tmp_path / "options.json", json.dumps(options).encode())
    metrics = {"train": {"images_per_second": 400, "input_wait": wait}}
    path = write(tmp_path / "metrics.json", json.dumps(metrics).encode())
    advice = advise("--calibrate", path, "--ran-on", "V100")
    assert speed(advice, "v100:1") == pytest.approx(400, rel=0.02)
    assert row(advice, "v100:1")["bottleneck"] == bottleneck
    refusal = advise("--calibrate", path, "--ran-on", "v100:3", status=2)["error"]
    assert "nearest is v100:4" in refusal


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--model", "mine:net"), "--gflops"),
        (("--images", "0"), "--images 0"),
        (("--images", "2.5"), "whole number"),
        (("--image-size", "640"), "WxH"),
        (("--budget", "nan"), "--budget nan"),
        (("--deadline", "1,5"), "--deadline 1,5"),
        (("--region", "us-central1-a"), "Use --region us-central1"),
        (("--size", "4096", "--batch-size", "1000000"), "memory of no machine"),
        (("dataset",), "either a DATASET"),
    ],
)
def test_wrong_usage_is_explained(flags, message):
    assert message in advise(*flags, status=2)["error"]


def test_every_documented_model_is_known():
    pages = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")])
    names = set(re.findall(r"hf://\w+/[\w.-]*\w|\b\w+_(?:imagenet|patch16(?:_224)?)\b", pages))
    assert len(names) > 4
    for name in [*names, "auto"]:
        assert advise("--model", name)["recommended"]["usd"]["low"] > 0


def test_spot_costs_less_takes_longer_and_has_no_pods():
    usual, spot = advise(), advise("--spot")
    assert row(spot, "v100:1")["usd"]["typical"] < 0.6 * row(usual, "v100:1")["usd"]["typical"]
    assert row(spot, "v100:1")["hours"]["high"] > row(usual, "v100:1")["hours"]["high"]
    assert not any(estimate["machine"]["pod"] for estimate in spot["estimates"])
    assert "--spot" in spot["submit"]


def test_a_recommendation_beyond_a_new_projects_quota_says_so():
    assert re.search(
        r"quota \S+tpu\w+, which a new project lacks. Without that, take (t4|v100|a100):",
        " ".join(advise()["reasons"]),
    )


def test_it_leads_with_three_whole_bills():
    flags = ("advise", "--images=10M", "--image-size=341x256")
    advice = cli_json(*flags)
    head, trained, fastest = advice["bill"]["ways"]
    assert head["usd"]["typical"] < 100
    assert fastest["hours"]["high"] < trained["hours"]["high"]
    extras = advice["bill"]["packing_usd"]["low"] + advice["bill"]["dataset_usd_a_month"]
    assert trained["usd"]["low"] == pytest.approx(
        advice["recommended"]["usd"]["low"] + extras, 0.01
    )
    lines = cli(*flags).stdout.splitlines()
    assert [
        way["name"] in line for way, line in zip((head, trained, fastest), lines[3:], strict=False)
    ] == [True] * 3
    assert len(lines) < 25
