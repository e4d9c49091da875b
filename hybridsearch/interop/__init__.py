"""Optuna in both directions. Most modules import it, so each is loaded only when used."""
