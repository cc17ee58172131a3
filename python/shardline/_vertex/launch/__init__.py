"""Checks a job, submits it and follows it."""
