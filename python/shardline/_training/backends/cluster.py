"""This process's place among several workers, from TF_CONFIG."""

import json
import os
import socket
import time
from dataclasses import dataclass

from shardline._base.errors import UsageError

# Vertex AI may call the chief `master`, which TensorFlow refuses.
_ROLES = {"chief": "chief", "master": "chief", "worker": "worker"}
_LONGEST_SAVE_SECONDS = 600


@dataclass(frozen=True)
class Cluster:
    addresses: dict[str, list[str]]  # By role: chief, worker.
    role: str
    index: int

    @property
    def all_addresses(self) -> list[str]:
        """The chief's comes first."""
        return self.addresses.get("chief", []) + self.addresses.get("worker", [])

    @property
    def size(self) -> int:
        return len(self.all_addresses)

    @property
    def rank(self) -> int:
        return self.index + (len(self.addresses.get("chief", [])) if self.role == "worker" else 0)

    @property
    def is_chief(self) -> bool:
        return self.rank == 0

    def await_chiefs_exit(self) -> None:
        """The chief's server listens for as long as its process lives."""
        deadline = time.monotonic() + _LONGEST_SAVE_SECONDS
        while time.monotonic() < deadline and listens(self.all_addresses[0]):
            time.sleep(0.5)


def listens(address: str) -> bool:
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except OSError:
        return False
    return True


def cluster_from_environment() -> Cluster | None:
    """Nothing when this process trains alone."""
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        pools = {role: hosts for role, hosts in config.get("cluster", {}).items() if hosts}
        if not pools:
            return None
        role, index = config["task"]["type"], int(config["task"]["index"])
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise UsageError(f"TF_CONFIG is malformed ({error!r}). Correct or unset it") from error

    if others := sorted({role, *pools} - _ROLES.keys()):
        raise UsageError(
            f"TF_CONFIG has the role {others[0]}, but every process here trains and evaluates. "
            "Use only a chief and workers"
        )
    if not 0 <= index < len(pools.get(role, [])):
        raise UsageError(f"TF_CONFIG's task, {role} {index}, is not in its cluster. Correct it")
    cluster = Cluster({_ROLES[name]: hosts for name, hosts in pools.items()}, _ROLES[role], index)
    return cluster if cluster.size > 1 else None
