"""The data sets, one file each, with what planning reads of the benchmark, the paintings and CGN's images."""
