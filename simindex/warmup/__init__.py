"""The tasks of `simindex warmup`, which runs them in worker processes to fill the cache."""
