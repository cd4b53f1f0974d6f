"""From a `Labelling` to files and pictures."""
