"""The first release's names for `worker_pool`."""

from shardline.beam.worker_pool import WorkerPool, worker_pool_of

Fleet = WorkerPool
fleet_of = worker_pool_of
