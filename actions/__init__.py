"""`feedsift act`: tells other services of verdicts."""
