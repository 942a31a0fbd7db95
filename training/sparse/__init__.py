"""Prunes a photo model's wide layers to 2:4 sparsity, and trains them to give its results."""
