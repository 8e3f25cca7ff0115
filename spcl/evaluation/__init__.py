"""Probes, metrics and leak detection. The script of each evaluation, in `spcl.scripts`, is built from these."""
