"""Carrying a mean and its uncertainty through a model's steps."""
