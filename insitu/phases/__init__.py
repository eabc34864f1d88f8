"""The classifier: inference, training and the shipped models."""
