"""Results by patient: lesion linking, dominance, scores and agreement between readers."""
