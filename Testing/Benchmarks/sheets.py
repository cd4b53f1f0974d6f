"""Contact sheets of 30 cranial and 30 caudal frames, to judge the side that is not annotated.

python -m Testing.Benchmarks.sheets DATASET OUT [MODEL]

ARCADE has no angles. A frame counts as cranial if only its LAD side is annotated distally, and as
caudal if only its circumflex side is.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy.ndimage import binary_dilation
from skimage.morphology import skeletonize

from CoronaryMGMLib.anatomy import get_distal_sides
from CoronaryMGMLib.options import Options
from CoronaryMGMLib.pipeline import Labeller
from CoronaryMGMLib.training.datasets import read_cases
from CoronaryMGMLib.writing.overlay import PALETTE


def draw_tile(case, labels):
    pixels = np.array(Image.fromarray(case.angiogram.pixels).convert("RGB"))
    line = binary_dilation(skeletonize(labels > 0)) & (labels > 0)
    pixels[line] = PALETTE[labels[line]]
    image = Image.fromarray(pixels)
    ImageDraw.Draw(image).text((4, 4), case.name, "yellow", font_size=22)
    return np.array(image)


def main(dataset, output_directory, model=""):
    labeller = Labeller(Options(model=model))
    cases = sorted(read_cases(Path(dataset)), key=lambda case: (len(case.name), case.name))
    Path(output_directory).mkdir(parents=True, exist_ok=True)
    for view, side in (("cranial", "LAD"), ("caudal", "LCX")):
        view_cases = [case for case in cases if get_distal_sides(np.unique(case.labels)) == [side]]
        selected = [
            view_cases[index]
            for index in np.linspace(0, len(view_cases) - 1, 30).round().astype(int)
        ]
        tiles = [draw_tile(case, labeller.label(case.angiogram).labels) for case in selected]
        for page in range(2):
            rows = [np.hstack(tiles[first : first + 5]) for first in range(0, 30, 5)]
            Image.fromarray(np.vstack(rows[3 * page :][:3])).save(
                Path(output_directory) / f"{view}-{page}.png"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
