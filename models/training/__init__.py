"""`feedsift train`."""
