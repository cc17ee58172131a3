"""The first release's names for `shardline.cloud.connection`."""

from shardline.cloud.connection import TIMEOUT, UNCERTAIN, connect, explained, reading, words_of
from shardline.cloud.project import Project, UnreadableError
from shardline.cloud.roles import Resource

__all__ = ["TIMEOUT", "UNCERTAIN", "connect", "explained", "reading", "words_of"]


def missing_permissions(project: str, wanted: list[str]) -> list[str]:
    try:
        return Project(project, "").caller_lacks(Resource("project", project), wanted)
    except UnreadableError:
        return []
