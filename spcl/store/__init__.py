"""Jobs, their keys, and the store of finished jobs that all studies share."""
