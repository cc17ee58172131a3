"""Runs a job with CPUs in place of a TPU slice. Each step is lowered for a TPU as well."""

import math
import os
import sys
import types

from shardline import job
from shardline._model import startup


def stand_in():
    import jax
    from jax.experimental import topologies

    def describe(name, platform, **_):
        generation, layout = name.split(":")
        chips = math.prod(map(int, layout.split("x")))
        jax.config.update("jax_num_cpu_devices", chips * (2 if generation in ("v2", "v3") else 1))
        return types.SimpleNamespace(devices=jax.devices())

    lower = jax.stages.Traced.lower

    def lower_for_both(traced, **options):
        lower(traced, lowering_platforms=("tpu",))
        if refusal := os.environ.get("REFUSAL"):
            raise jax.errors.JaxRuntimeError(refusal)
        return lower(traced, **options)

    topologies.get_topology_desc = describe
    jax.stages.Traced.lower = lower_for_both


if __name__ == "__main__":
    startup.load("jax")
    stand_in()
    sys.exit(job.main(sys.argv[1:]))
