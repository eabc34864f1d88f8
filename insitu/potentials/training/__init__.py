"""Fitting a committee to reference energies and forces."""
