"""The compiled parts of a committee potential."""
