"""From a frame to its vessel map and image features."""
