"""From a vessel mask to the arterial graph and its node features."""
