"""Pixel operations on frames and cines: the working grid, the surround and the key frame."""
