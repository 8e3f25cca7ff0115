"""One file for each way of turning a batch into a loss."""
