"""Benchmarks of hybridsearch. They are not part of the installed package."""
