"""One small script for each stage. It reads its job's settings and inputs, and calls the library."""
