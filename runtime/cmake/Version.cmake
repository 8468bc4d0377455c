set(nncc_version 1.0.0)
