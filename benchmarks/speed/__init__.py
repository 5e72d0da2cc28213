"""Latency, throughput, storage and memory, against their targets."""
