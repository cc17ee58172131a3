"""A bucket of photos, and the commands that train on it in the stand-in project."""

import pytest

import shardline
from cloud_support import INSTALLED, PLACE, TINY, add_class, leave_model, shardline_here


@pytest.fixture
def photos(fake_gcs):
    add_class(fake_gcs, "red")
    add_class(fake_gcs, "blue")
    return fake_gcs


@pytest.fixture
def submit(photos, service):
    shardline.pack(photos / "raw", photos / "ds", progress=False)
    return lambda *flags, **options: shardline_here(
        "submit",
        photos / "ds",
        photos / "out",
        *PLACE,
        *TINY,
        *INSTALLED,
        "--yes",
        *flags,
        **options,
    )


@pytest.fixture
def run(photos, service):
    return lambda *flags, **options: shardline_here(
        "run", photos / "raw", photos / "out", *PLACE, *TINY, *INSTALLED, *flags, **options
    )


@pytest.fixture
def jobs_succeed(photos, service):
    """Otherwise a job stays pending until the test ends it."""
    service.dataflow.bucket = photos
    service.on_poll = lambda: leave_model(photos, service)
