"""Measures what matching finds, through `feedsift classify --bank`."""
