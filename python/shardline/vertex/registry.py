"""The Model Registry."""

from google.cloud.aiplatform_v1 import ModelServiceClient

from shardline.vertex.connection import TIMEOUT, connect, explained, reading
from shardline.vertex.custom_job import OUTPUT_LABEL, display_name
from shardline.vertex.jobs import Job
from shardline.vertex.request import Cloud, digest

_JOB_LABEL = "shardline-job"
_SERVING_IMAGE = "us-docker.pkg.dev/vertex-ai/prediction/tf2-cpu.2-15:latest"  # Google's last.
_LONGEST_UPLOAD = 1800


def register(cloud: Cloud, job: Job, series: str) -> str:
    """Uploads a job's model once, as a new version of the one for `series`. Returns its name."""
    client = connect(ModelServiceClient, f"{cloud.region}-aiplatform.googleapis.com")
    parent = f"projects/{cloud.project}/locations/{cloud.region}"
    with explained(f"register {job.output}/model, which is trained and stays there"):
        query = {"parent": parent, "filter": f"labels.{OUTPUT_LABEL}={digest(series)}"}
        latest = next(iter(client.list_models(query, **reading())), None)
        if latest and latest.labels.get(_JOB_LABEL) == job.id:
            return f"{latest.name}@{latest.version_id}"
        model = {
            "display_name": display_name(series),
            "artifact_uri": f"{job.output}/model",
            "container_spec": {"image_uri": cloud.serving_image or _SERVING_IMAGE},
            "labels": cloud.labels | {OUTPUT_LABEL: digest(series), _JOB_LABEL: job.id},
            "version_aliases": ["default"],
        }
        request = {"parent": parent, "model": model, "parent_model": latest.name if latest else ""}
        uploaded = client.upload_model(request, timeout=TIMEOUT).result(_LONGEST_UPLOAD)
        return f"{uploaded.model}@{uploaded.model_version_id}"
