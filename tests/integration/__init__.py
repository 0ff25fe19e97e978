"""Tests on real servers, and on models that they train."""
