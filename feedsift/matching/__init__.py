"""Finds what a post repeats: a known picture, a fact-checked claim, or a decided post."""
