"""Tests that need no Kafka, Redis, Triton or trained model."""
