"""The commands of `spcl`. Their arguments are declared in `spcl.cli`."""
