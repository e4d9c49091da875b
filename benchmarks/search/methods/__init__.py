"""The optimisers under comparison."""
