"""All the code that runs inside Triton. This folder is copied whole into each model version.

Triton has its own Python, which may be 3.11 with NumPy 1, so nothing here imports from feedsift.
"""
