"""`hybridsearch init`: settings for a project that has none."""
