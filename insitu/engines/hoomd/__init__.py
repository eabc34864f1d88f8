"""HOOMD-blue."""
