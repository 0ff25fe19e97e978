"""The `feedsift` command line."""
