"""The Flex Template's program. Dataflow passes template.json's parameters among Beam's flags."""

import argparse
import os

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions, WorkerOptions

from shardline.beam import Pack

OPTIONAL = (
    "root",
    "validation",
    "test",
    "classes",
    "split",
    "resize",
    "format",
    "quality",
    "shards",
    "seed",
    "max_rejected",
    "billing_project",
)
SWITCHES = {"true": True, "false": False}


def main() -> None:
    parser = argparse.ArgumentParser(allow_abbrev=False, argument_default=argparse.SUPPRESS)
    for name in ("source", "dataset", "worker_image"):
        parser.add_argument(f"--{name}", required=True)
    for name in OPTIONAL:
        parser.add_argument(f"--{name}")
    parser.add_argument("--overwrite", type=SWITCHES.get, choices=[True, False])
    parser.add_argument("--max_reads_per_second", type=int)
    known, beam_flags = parser.parse_known_args()
    parameters = vars(known)
    if billing_project := parameters.pop("billing_project", None):
        os.environ["SHARDLINE_BILLING_PROJECT"] = billing_project

    options = PipelineOptions(beam_flags, sdk_location="container")
    options.view_as(WorkerOptions).sdk_container_image = parameters.pop("worker_image")
    pipeline = beam.Pipeline(options=options)
    _ = pipeline | Pack(**parameters)
    pipeline.run()  # A template's launcher must not wait for the job.


if __name__ == "__main__":
    main()
