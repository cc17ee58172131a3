"""The Model Registry."""

import re
import shlex
from typing import Any

from google.cloud.aiplatform_v1 import ModelServiceClient

from shardline._base.errors import ShardlineError
from shardline._base.progress import Progress
from shardline._cloud import digest
from shardline._cloud.connection import TIMEOUT, Rest, connect, explained, polls, reading
from shardline._run_folder import RunFolder
from shardline._vertex.launch.service import VertexJob
from shardline._vertex.plan import VertexOptions
from shardline._vertex.spec import job_spec
from shardline._vertex.spec.custom_job import OUTPUT_LABEL, display_name

_JOB_LABEL = "shardline-job"
# Google's only TensorFlow image that has no end date.
_SERVING_IMAGE = "{}-docker.pkg.dev/vertex-ai-restricted/prediction/tf_opt-cpu.nightly:latest"
_PREBUILT = re.compile(r"[a-z]+-docker\.pkg\.dev/vertex-ai(-restricted)?/prediction/")
_TENSORFLOW_SERVING = {
    "command": ["/usr/bin/tensorflow_model_server"],
    "args": [
        "--model_name=default",
        "--model_base_path=$(AIP_STORAGE_URI)",
        "--rest_api_port=8080",
        "--port=8500",
        "--file_system_poll_wait_seconds=31540000",  # The model never changes.
    ],
    "ports": [{"container_port": 8080}],
    "predict_route": "/v1/models/default:predict",
    "health_route": "/v1/models/default",
}


def register(vertex: VertexOptions, job: VertexJob, series: str) -> str:
    """Uploads a job's model once, as a new version of the one for `series`. Returns its name."""
    host = f"{vertex.region}-aiplatform.googleapis.com"
    client = connect(ModelServiceClient, host)
    parent = f"projects/{vertex.project}/locations/{vertex.region}"
    folder = RunFolder(job.output)
    action = f"register {folder.path('model')}, which is trained and stays there"
    with explained(action), Progress("Registering the model"):
        query = {"parent": parent, "filter": f'labels.{OUTPUT_LABEL}="{digest(series)}"'}
        latest = next(iter(client.list_models(query, **reading())), None)
        if latest and latest.labels.get(_JOB_LABEL) == job.id:
            return f"{latest.name}@{latest.version_id}"
        model = _served(vertex, folder) | {
            "display_name": display_name(series),
            "labels": vertex.label | {OUTPUT_LABEL: digest(series), _JOB_LABEL: job.id},
            "version_aliases": ["default"],
        }
        if vertex.job_spec and (key := job_spec.read(vertex.job_spec).get("encryptionSpec")):
            model["encryption_spec"] = {"kms_key_name": key["kmsKeyName"]}
        request = {"parent": parent, "model": model, "parent_model": latest.name if latest else ""}
        name = client.upload_model(request, timeout=TIMEOUT).operation.name
        # Over REST, the SDK would poll an address under /ui/ that Google does not document.
        rest = Rest()
        answers = (rest.call(f"https://{host}/v1/{name}") for _ in polls())
        operation = next(answer for answer in answers if answer.get("done"))
    if "error" in operation:
        raise ShardlineError(f"cannot {action}: {operation['error'].get('message')}")
    return f"{operation['response']['model']}@{operation['response']['modelVersionId']}"


def deploy_commands(vertex: VertexOptions, model: str, series: str) -> list[str]:
    """The endpoint is the same for every version, so it is created only the first time.

    A version is billed for as long as it is deployed, even with no traffic.
    """
    name, endpoints = f"shardline-{digest(series)}", "gcloud ai endpoints"
    place = f"--project={shlex.quote(vertex.project)} --region={vertex.region}"
    return [
        f"{endpoints} create {place} --display-name={name} --endpoint-id={name}",
        f"earlier=$({endpoints} describe {name} {place} --flatten=deployedModels "
        "--format='value(deployedModels.id)') && "
        f"{endpoints} deploy-model {name} {place} --display-name={name} "
        f"--model={model.rpartition('/')[2]} --machine-type=n1-standard-4 --traffic-split=0=100 && "
        f'echo "$earlier" | xargs -I @@ {endpoints} undeploy-model {name} {place} '
        "--deployed-model-id=@@",
    ]


def _served(vertex: VertexOptions, folder: RunFolder) -> dict[str, Any]:
    """Vertex AI knows how to start its own images. Any other is taken for TensorFlow Serving."""
    continent = vertex.region.partition("-")[0]
    nearest = {"europe": "europe", "asia": "asia", "australia": "asia"}.get(continent, "us")
    container = {"image_uri": vertex.serving_image or _SERVING_IMAGE.format(nearest)}
    if _PREBUILT.match(container["image_uri"]):
        return {"artifact_uri": folder.path("model"), "container_spec": container}
    model = folder.folder("model")
    model.copy_to(folder.folder("serving") / "1", model.names())
    return {
        "artifact_uri": folder.path("serving"),
        "container_spec": container | _TENSORFLOW_SERVING,
    }
