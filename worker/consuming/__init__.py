"""Reads the posts topic, and commits only what is finished."""
