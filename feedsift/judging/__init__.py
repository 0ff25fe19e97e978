"""Decides the verdict on a post."""
