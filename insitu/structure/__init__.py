"""Voronoi neighbours, bond order and pair structure: arrays in, arrays out."""
