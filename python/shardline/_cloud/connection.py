"""How Google's job clients are reached, and what their failures mean."""

import contextlib
import os
import re
import time
from collections.abc import Iterator
from typing import Any

import google.auth
from google.api_core import exceptions, retry
from google.auth.credentials import AnonymousCredentials
from google.auth.exceptions import GoogleAuthError, TransportError
from google.auth.transport.requests import AuthorizedSession

from shardline._base.errors import ShardlineError

TIMEOUT = 60
LONGEST_OUTAGE = 900  # Seconds, while following a job.
STAND_IN = "SHARDLINE_VERTEX_ENDPOINT"  # One server, in place of every API but storage's objects.
# After one of these, a request may or may not have been carried out.
UNCERTAIN = (exceptions.ServerError, OSError)
FAILURES = (exceptions.GoogleAPIError, GoogleAuthError, OSError)
_LOG_IN = "Run: gcloud auth application-default login"


def reading(patience: float = 30) -> dict[str, Any]:
    """Arguments for a call that is safe to repeat, for up to `patience` seconds."""
    passing = retry.if_exception_type(*UNCERTAIN, exceptions.TooManyRequests, TransportError)
    return {"retry": retry.Retry(passing, 0.2, 30, timeout=patience), "timeout": TIMEOUT}


def polls() -> Iterator[None]:
    """Endless. Quick at first, when a job is most likely to be refused, then twice a minute."""
    pause = 0.1
    while True:
        yield
        time.sleep(pause)
        pause = min(pause * 1.2, 30)


def connect(client_type: Any, host: str) -> Any:
    endpoint, credentials = _route(host)
    return client_type(
        credentials=credentials, transport="rest", client_options={"api_endpoint": endpoint}
    )


class Rest:
    """For the few calls to APIs whose SDKs would each be another dependency."""

    def __init__(self) -> None:
        self._stand_in = os.environ.get(STAND_IN)
        self.credentials = _route("")[1]
        self._session = AuthorizedSession(self.credentials)

    def call(
        self, url: str, body: Any = None, patience: float = 30, payer: str = "", **query: Any
    ) -> Any:
        """It must be safe to repeat. Raises what Google's clients raise.

        `payer` is the project whose quota it takes. Some APIs refuse a user's login without one.
        """
        if self._stand_in:
            url = f"{self._stand_in}/{url.split('/', 3)[3]}"

        def attempt() -> Any:
            method = "GET" if body is None else "POST"
            timeout = min(TIMEOUT, patience)
            headers = {"x-goog-user-project": payer} if payer else {}
            reply = self._session.request(
                method, url, params=query, json=body, headers=headers, timeout=timeout
            )
            if not reply.ok:
                raise exceptions.from_http_response(reply)
            return reply.json()

        return reading(patience)["retry"](attempt)()


def disabled_api(error: Exception) -> str | None:
    """The API that a refusal says is turned off."""
    found = re.search(r"/apis/api/([\w.-]+)/overview", str(error))
    return found[1] if found else None


@contextlib.contextmanager
def explained(action: str) -> Iterator[None]:
    try:
        yield
    except FAILURES as error:
        cause = error.cause if isinstance(error, exceptions.RetryError) else error
        raise ShardlineError(f"cannot {action}: {words_of(cause)}. {_remedy(cause)}") from error


def words_of(error: Exception) -> str:
    """The service's own message, without the request that the SDK puts before it."""
    message = str(getattr(error, "message", error))
    if message.startswith(("GET ", "POST ", "PUT ")):
        message = message.partition(": ")[2]
    return message.strip().rstrip(".")


def _remedy(error: Exception) -> str:
    if isinstance(error, exceptions.TooManyRequests):
        return (
            "Ask for more quota under IAM & Admin > Quotas in the console, or choose another "
            "--accelerator or --region"
        )
    if api := disabled_api(error):
        return f"Run, with your --project: gcloud services enable {api}"
    if isinstance(error, exceptions.Forbidden):
        return (
            "Check that you have roles/aiplatform.user, roles/dataflow.developer to pack, and "
            "roles/iam.serviceAccountUser on a service account"
        )
    is_network = isinstance(error, TransportError)  # A token could not be asked for.
    if isinstance(error, exceptions.Unauthorized | GoogleAuthError) and not is_network:
        return _LOG_IN
    if isinstance(error, exceptions.ClientError):
        return "Check the project, the region and the other names given"
    return "Check the network, and run the same command again"


def _route(host: str) -> tuple[str, Any]:
    endpoint = os.environ.get(STAND_IN) or f"https://{host}"
    if endpoint.startswith("http://"):  # A stand-in. Tokens never travel in the clear.
        return endpoint, AnonymousCredentials()
    with explained("find Google Cloud credentials"):
        scopes = ["https://www.googleapis.com/auth/cloud-platform"]
        return endpoint, google.auth.default(scopes=scopes)[0]
