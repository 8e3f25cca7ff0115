"""From settings to a graph of jobs. Nothing here imports torch, so planning is instant."""
