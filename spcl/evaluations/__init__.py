"""One module for each evaluation. Its script is spcl/scripts/evaluate_<name>.py, and only that may import torch."""
