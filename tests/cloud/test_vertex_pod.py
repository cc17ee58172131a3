"""A TPU Pod on JAX, rehearsed with four CPU processes for its hosts."""

import contextlib
import json
import time

import pytest

import shardline
from cloud_support import OWN_MODEL, PLACE, classify, shardline_here, swatch
from faulty_http import Gateway
from support import write
from vertex_service import VertexService, free_address, replicas_of

HOSTS = 4
EPOCHS = 24


class CountingGateway(Gateway):
    train_bytes = 0

    def respond(self, request):
        reply = super().respond(request)
        if "train-0" in request.path and request.path.endswith(".tfrecord"):
            self.train_bytes += len(reply.body)
        return reply


class Pod(VertexService):
    """The container runs on every host. The first time, one of them is killed."""

    def __init__(self, folder, bucket, gateways):
        super().__init__(folder)
        self.execute = True
        self.project.quota["tpu_v5e"] = 16
        self._bucket, self._gateways = bucket, gateways
        self.exits = []  # Of each attempt, each host's status, and whether the run was whole then.

    def _attempt(self, spec):
        self._run_hosts(spec, kills=True)
        assert spec["scheduling"]["restartJobOnWorkerRestart"]
        return self._run_hosts(spec, kills=False)

    def _run_hosts(self, spec, kills):
        ((container, variables),) = replicas_of(spec)
        cluster = {"worker": [free_address() for _ in range(HOSTS)]}
        self._processes = []
        for host, gateway in enumerate(self._gateways):
            # Real hosts find each other through the TPU's metadata.
            config = {"cluster": cluster, "task": {"type": "worker", "index": host}}
            own = {"TF_CONFIG": json.dumps(config), "STORAGE_EMULATOR_HOST": gateway.url}
            self._processes.append(
                self._start(container, variables | own | {"JAX_PLATFORMS": "cpu"})
            )
        exits, deadline = {}, time.monotonic() + 400
        while len(exits) < HOSTS and time.monotonic() < deadline:
            if kills and self._has("out/checkpoints/"):
                self._processes[2].kill()
            for host, process in enumerate(self._processes):
                if host not in exits and process.poll() is not None:
                    exits[host] = (process.returncode, self._has("out/report.html"))
            time.sleep(0.05)
        self.exits.append(exits)
        self._kill()
        return self._processes[0].returncode

    def _has(self, prefix):
        return any(self._bucket.google_bucket().list_blobs(prefix=prefix))


def test_a_pod_streams_its_shares_survives_a_lost_host_and_exports(fake_gcs, tmp_path, monkeypatch):
    for name in ("red", "blue"):
        for i in range(50):
            write(tmp_path / "raw" / name / f"{i}.jpg", swatch(name, i))
    write(tmp_path / "nets/colour.py", OWN_MODEL.encode())
    shardline.pack(tmp_path / "raw", fake_gcs / "ds", split="train=0.8,test=0.2", progress=False)
    flags = ["--accelerator", "tpu-v5e:16", "--backend", "jax", "--image", "trainer", *PLACE]
    flags += ["--package", tmp_path / "nets", "--model", "nets.colour:build", "--size", 8]
    flags += ["--batch-size=16", f"--epochs={EPOCHS}", "--learning-rate=0.1"]
    flags += ["--checkpoint-every=0"]

    with contextlib.ExitStack() as stack:
        gateways = [stack.enter_context(CountingGateway(fake_gcs.endpoint)) for _ in range(HOSTS)]
        pod = stack.enter_context(Pod(tmp_path, fake_gcs, gateways))
        stack.callback(lambda: print(pod.log.read_text()))
        monkeypatch.setenv("SHARDLINE_VERTEX_ENDPOINT", pod.url)
        result = shardline_here("submit", fake_gcs / "ds", fake_gcs / "out", "-y", *flags).json

    said = pod.log.read_text()
    assert "4 CPU devices on 4 workers, float32, JAX, native input" in said
    assert "Resuming from step" in said
    killed, resumed = pod.exits
    assert [status in (134, -6) for status, _ in map(killed.get, (0, 1, 3))] == [True] * 3
    # The first host's exit ends the job. The others may leave while it exports.
    assert resumed[0] == (0, True)
    assert [status for status, _ in resumed.values()] == [0] * HOSTS

    splits = shardline.open(fake_gcs / "ds").splits
    assert {s: row["count"] for s, row in result["metrics"].items()} == {
        name: split.records for name, split in splits.items()
    }
    size = sum(shard.size for shard in splits["train"].files)
    passes = [gateway.train_bytes / size for gateway in gateways]
    passes[0] -= 2  # The first host notes every training image, and then looks up 200.
    # Two more passes are for the scores and the landmarks. What was read ahead counts too.
    assert [each / (EPOCHS + 2) for each in passes] == pytest.approx([0.28] * HOSTS, abs=0.07)
    assert classify(fake_gcs, "out", ["red", "blue"], tmp_path) == ["red", "blue"]
