"""A run's folders, on disk or in a bucket, and the lock on them."""
