"""How Google's job clients are reached, and what their failures mean."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import google.auth
from google.api_core import exceptions, retry
from google.auth.credentials import AnonymousCredentials
from google.auth.exceptions import GoogleAuthError, TransportError
from google.auth.transport.requests import AuthorizedSession

from shardline.errors import ShardlineError

TIMEOUT = 60
# After one of these, a request may or may not have been carried out.
UNCERTAIN = (exceptions.ServerError, OSError)
_LOG_IN = "Run: gcloud auth application-default login"


def reading(patience: float = 30) -> dict[str, Any]:
    """Arguments for a call that is safe to repeat, for up to `patience` seconds."""
    passing = retry.if_exception_type(*UNCERTAIN, exceptions.TooManyRequests, TransportError)
    return {"retry": retry.Retry(passing, 0.2, 30, timeout=patience), "timeout": TIMEOUT}


def connect(client_type: Any, host: str) -> Any:
    endpoint, credentials = _route(host)
    return client_type(
        credentials=credentials, transport="rest", client_options={"api_endpoint": endpoint}
    )


def missing_permissions(project: str, wanted: list[str]) -> list[str]:
    """None are when Resource Manager will not say: its API is off in many projects."""
    endpoint, credentials = _route("cloudresourcemanager.googleapis.com")
    url = f"{endpoint}/v3/projects/{project}:testIamPermissions"
    with contextlib.suppress(OSError, GoogleAuthError), AuthorizedSession(credentials) as session:
        reply = session.post(url, json={"permissions": wanted}, timeout=TIMEOUT)
        if reply.ok:
            return [name for name in wanted if name not in reply.json().get("permissions", [])]
    return []


@contextlib.contextmanager
def explained(action: str) -> Iterator[None]:
    try:
        yield
    except (exceptions.GoogleAPIError, GoogleAuthError, OSError) as error:
        cause = error.cause if isinstance(error, exceptions.RetryError) else error
        raise ShardlineError(f"cannot {action}: {words_of(cause)}. {_remedy(cause)}") from error


def words_of(error: Exception) -> str:
    """The service's own message, without the request that the SDK puts before it."""
    message = str(getattr(error, "message", error))
    if message.startswith(("GET ", "POST ")):
        message = message.partition(": ")[2]
    return message.strip().rstrip(".")


def _remedy(error: Exception) -> str:
    if isinstance(error, exceptions.TooManyRequests):
        return (
            "Ask for more quota under IAM & Admin > Quotas in the console, or choose another "
            "--accelerator or --region"
        )
    if isinstance(error, exceptions.Forbidden):
        return (
            "Check that the API is enabled in the project, and that you have the permission: "
            "roles/aiplatform.user, roles/dataflow.developer to pack, and "
            "roles/iam.serviceAccountUser on a service account"
        )
    if isinstance(error, exceptions.Unauthorized | GoogleAuthError):
        return _LOG_IN
    if isinstance(error, exceptions.ClientError):
        return "Check the project, the region and the other names given"
    return "Check the network, and run the same command again"


def _route(host: str) -> tuple[str, Any]:
    endpoint = os.environ.get("SHARDLINE_VERTEX_ENDPOINT") or f"https://{host}"
    if endpoint.startswith("http://"):  # A stand-in. Tokens never travel in the clear.
        return endpoint, AnonymousCredentials()
    with explained("find Google Cloud credentials"):
        scopes = ["https://www.googleapis.com/auth/cloud-platform"]
        return endpoint, google.auth.default(scopes=scopes)[0]
