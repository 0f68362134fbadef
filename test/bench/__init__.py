"""Benchmarks. Each module here that defines measure(bench) is an area."""
