"""Running exported models, through Triton or in this process."""
