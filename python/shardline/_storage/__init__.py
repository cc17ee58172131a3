"""Folders on disk or in a bucket, and the lock on a run's output."""
