"""How few trials the search needs, against other optimisers on the same problems."""
