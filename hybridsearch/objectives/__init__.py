"""The two kinds of objective, and the processes that run them."""
