"""Puts checkpoints into a model repository, and takes versions back."""
