"""Turns a title into what a model reads. Training and serving share this code."""
