"""`spcl run`: Snakemake, with progress in place of its own output, and the answer last."""
