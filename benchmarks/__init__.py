"""Synapse beside its peers, and at scale. Run them with `sh benchmarks/run.sh`."""
