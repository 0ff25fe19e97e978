"""`feedsift evaluate` and `feedsift explain`."""
