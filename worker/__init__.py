"""The consumer: intake, offsets, sinks and dead letters."""
