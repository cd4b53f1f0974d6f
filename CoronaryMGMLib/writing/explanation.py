"""'Why this name': the case's graph beside the templates that voted, with the matches drawn."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from PIL import Image, ImageDraw

from ..anatomy import BY_LABEL, OTHER, Segment
from ..results.labelling import Labelling, Vote
from .overlay import load_font

_TILE_SIDE, _TEMPLATE_COUNT = 250, 3
_MATCH_COLOUR, _MISMATCH_COLOUR = (70, 225, 110), (255, 90, 90)


def _create_projection(
    points: np.ndarray, left: int, top: int, side: int
) -> Callable[[np.ndarray], np.ndarray]:
    """Return a map from rows and columns to x and y that centres `points` in a square."""
    lower, upper = points.min(0), points.max(0)
    scale = (side - 70) / max((upper - lower).max(), 1)
    return lambda coordinates: (
        ((coordinates - (lower + upper) / 2) * scale)[..., ::-1]
        + (left + side / 2, top + side / 2 + 12)
    )


def _draw_tree(
    canvas: ImageDraw.ImageDraw,
    paths: list[np.ndarray],
    labels: list[int],
    selected_indices: list[int],
) -> None:
    for index, (path, label) in enumerate(zip(paths, labels, strict=True)):
        colour, is_selected = BY_LABEL.get(label, OTHER).colour, index in selected_indices
        shade = colour if is_selected else tuple(int(0.6 * channel) for channel in colour)
        canvas.line(path.ravel().tolist(), shade, 7 if is_selected else 3, "curve")


def _find_matched_segment(vote: Vote, nodes: list[int], lengths: np.ndarray) -> Segment | None:
    """Return the segment that most of the length of `nodes` was matched to."""
    matched = [node for node in nodes if vote.partners[node] >= 0]
    if not matched:
        return None
    return BY_LABEL.get(
        int(np.bincount(vote.labels[vote.partners[matched]], lengths[matched]).argmax())
    )


def draw_explanation(labelling: Labelling, segment: Segment) -> Image.Image:
    """Green lines lead to a template's node of the same name, red lines to another name."""
    nodes = [index for index, node in enumerate(labelling.nodes) if node.label == segment.label]
    lengths = np.array([node.compute_length() + 1 for node in labelling.nodes])
    side = _TILE_SIDE * _TEMPLATE_COUNT
    image = Image.new("RGB", (side + _TILE_SIDE + 40, side), (24, 24, 28))
    canvas = ImageDraw.Draw(image)
    project_case = _create_projection(
        np.concatenate([node.points for node in labelling.nodes]), 30, 60, side - 90
    )
    paths = [project_case(node.points) for node in labelling.nodes]
    _draw_tree(canvas, paths, [node.label for node in labelling.nodes], nodes)

    for tile_index, vote in enumerate(labelling.votes[:_TEMPLATE_COUNT]):
        template_edges = _create_projection(
            vote.ends.reshape(-1, 2), side, tile_index * _TILE_SIDE, _TILE_SIDE
        )(vote.ends)
        _draw_tree(
            canvas, list(template_edges), vote.labels.tolist(), vote.partners[nodes].tolist()
        )
        for node in nodes:
            if (partner := vote.partners[node]) >= 0:
                ends = [*paths[node][len(paths[node]) // 2], *template_edges[partner].mean(0)]
                canvas.line(
                    ends,
                    _MATCH_COLOUR if vote.labels[partner] == segment.label else _MISMATCH_COLOUR,
                )
        matched_segment = _find_matched_segment(vote, nodes, lengths)
        outcome = f"says {matched_segment.short_name}" if matched_segment else "has no match"
        text = f"{vote.template} ({vote.origin})\n{outcome}; weight {vote.weight:.0%}"
        canvas.text((side, tile_index * _TILE_SIDE + 6), text, "white", load_font(14))

    agreeing_count = sum(
        _find_matched_segment(vote, nodes, lengths) is segment for vote in labelling.votes
    )
    lines = [
        f"{agreeing_count} of {len(labelling.votes)} templates match it to this name. "
        "The closest are on the right."
    ]
    if any(labelling.nodes[node].pinned for node in nodes):
        lines = ["You set this name, so it could only match templates' segments of the same name."]
    canvas.text((16, 10), segment.title, segment.colour, load_font(24))
    canvas.text(
        (16, 44),
        "\n".join([*lines, "Green: matched to the same name. Red: to another."]),
        "white",
        load_font(15),
    )
    return image
