"""One file for each place that posts come from."""
