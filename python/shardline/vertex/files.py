"""The files in OUTPUT through which a launcher and its replicas speak."""

JOB_FILE = "vertex-job.txt"  # The latest job's full name.
FAILURE_FILE = "failure.txt"  # Why its trainer stopped.
PROGRESS_FILE = "progress.txt"  # What its trainer last said, while it runs.
COMPLETE = "complete"  # Written last among a staged model's files.
