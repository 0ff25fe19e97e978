"""Connects to Kafka, creates topics, sends messages and reads topics back."""
