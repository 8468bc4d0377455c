set(nncc_version 1.1.0)
