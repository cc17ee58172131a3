"""The stand-in for Google Cloud, for tests that run the program's Python half in this process."""

import time
from types import SimpleNamespace

import pytest


@pytest.fixture
def eager_progress(monkeypatch):
    """Waits are asked about and shown many times a second."""
    monkeypatch.setattr("shardline._base.waiting.PAUSES", (0.02, 0.02))
    monkeypatch.setattr("shardline._base.progress._QUIET_SECONDS", 0.02)
    monkeypatch.setattr("shardline._base.progress.refresh_seconds", lambda: 0.02)


@pytest.fixture
def service(tmp_path, monkeypatch, request):
    from beam_support import wheel_named
    from vertex_service import VertexService

    # Validating Beam's options makes a storage client, which looks for credentials despite no_auth.
    monkeypatch.setattr("apache_beam.internal.gcp.auth.get_service_credentials", lambda _: None)
    # It runs `pip freeze`, which takes longer than all the rest.
    monkeypatch.setattr(
        "apache_beam.runners.portability.stager.Stager._create_stage_submission_env_dependencies",
        lambda _: [],
    )
    hurried = SimpleNamespace(time=time.time, sleep=lambda seconds: time.sleep(seconds / 100))
    monkeypatch.setattr("apache_beam.runners.dataflow.dataflow_runner.time", hurried)
    if "clean_environment" not in request.node.name:  # A real wheel takes ten seconds.
        (tmp_path / "built").mkdir()
        monkeypatch.setattr(
            "shardline.wheel.for_this_process", lambda: wheel_named(tmp_path / "built")
        )
    with VertexService(tmp_path) as server:
        monkeypatch.setenv("SHARDLINE_VERTEX_ENDPOINT", server.url)
        yield server
    if server.log.exists():
        print(server.log.read_text())
