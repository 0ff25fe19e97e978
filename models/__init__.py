"""Networks, training, evaluation and export: the only importer of torch."""
