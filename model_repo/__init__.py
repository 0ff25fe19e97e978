"""What a Triton model repository is built from: configs, backend code and weights."""
