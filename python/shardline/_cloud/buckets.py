"""The settings for Cloud Storage that the engine takes from the environment."""

import os

PAYER = "SHARDLINE_BILLING_PROJECT"
SETTINGS = (
    PAYER,
    "SHARDLINE_GCS_ENDPOINT",
    "SHARDLINE_GCS_RETRY_SECONDS",
    "SHARDLINE_GCS_STALL_SECONDS",
)


def settings() -> dict[str, str]:
    """Those that are set, for workers and replicas."""
    return {name: os.environ[name] for name in SETTINGS if os.environ.get(name)}


def bucket_of(path: str) -> str:
    return path.removeprefix("gs://").partition("/")[0]


def private_endpoint() -> str | None:
    host = os.environ.get("SHARDLINE_GCS_ENDPOINT", "").removeprefix("https://").rstrip("/")
    return f"https://{host}" if host and not os.environ.get("STORAGE_EMULATOR_HOST") else None
