"""Verdicts in Redis, with their indexes and the moderators' decisions."""
