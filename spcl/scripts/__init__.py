"""One small script a rule: read the job's settings, call the library."""
