"""One file for each data set, which says where it is and how it is listed and split."""
