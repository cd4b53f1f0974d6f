"""A case's editing session, its edits and its labelling job. Nothing here depends on Slicer."""
