"""Multi-graph matching: Eq. 1-7 and Algorithm 1 of Zhao et al.

Shapes name their axes: G graphs, P pairs, T tuples of m graphs, n nodes (padded), d width.
"""
