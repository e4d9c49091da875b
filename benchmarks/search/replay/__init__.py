"""A stand-in for the five-minute training benchmark, fitted to real H200 runs."""
