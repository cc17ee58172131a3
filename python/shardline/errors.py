"""The exceptions that Shardline raises."""


class ShardlineError(Exception):
    """The data or the run failed. The message names the object, the cause and what to do."""


class UsageError(ShardlineError, ValueError):
    """An argument makes no sense."""
