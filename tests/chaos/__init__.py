"""A seeded run of faults against a real fleet: `python -m tests.chaos`."""
