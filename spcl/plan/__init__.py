"""From settings to cells, and to the job behind each result."""
