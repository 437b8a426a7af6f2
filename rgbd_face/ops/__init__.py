"""Batched tensor ops. Images are (N, C, H, W); depth is metres and 0 is missing."""
