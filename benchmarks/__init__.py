"""Times coll-gpu and its peers on one GPU. scripts/benchmark is the command."""
