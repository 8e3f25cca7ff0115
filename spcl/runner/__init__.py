"""One run of a study: what is left to do, the jobs' specs, and what the Snakefile's rules ask for."""
