"""Labelled posts, their images, and cached features."""
