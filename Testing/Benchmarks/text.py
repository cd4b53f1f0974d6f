"""Whether an OCR engine still reads names and numbers that were burnt into real frames.

python -m Testing.Benchmarks.text IMAGE_FOLDER FONT_FOLDER [COUNT]

It needs Tesseract. Each box of text is cut out for it, enlarged, and read in both polarities.
"""

import string
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from CoronaryMGMLib.phantom.lettering import add_text
from CoronaryMGMLib.reading import read_angiogram
from CoronaryMGMLib.writing.burnt_in_text import find_text, remove_text
from CoronaryMGMLib.writing.overlay import to_uint8

NAMES = ("KOWALSKI MARIA", "Okafor, Daniel", "LINDQVIST^ERIK", "Tanaka Hiroshi", "GARCIA LOPEZ A")


def find_legible_frames(frames, scratch):
    """Return the indices of the `frames` in which Tesseract reads five consecutive characters."""
    paths, expected_lines = [], []
    for index, (pixels, lines, boxes) in enumerate(frames):
        for line, box in zip(lines, boxes, strict=True):
            crop = ImageOps.autocontrast(Image.fromarray(pixels).crop(np.add(box, (-4, -3, 4, 3))))
            crop = crop.resize((48 * crop.width // crop.height, 48), Image.Resampling.BICUBIC)
            for image in (crop, ImageOps.invert(crop)):
                paths.append(scratch / f"{len(paths)}.png")
                image.save(paths[-1])
                expected_lines.append((index, line.lower()))
    (scratch / "list").write_text("\n".join(map(str, paths)))
    command = ["tesseract", scratch / "list", "-", "--psm", "7"]
    pages = (
        subprocess.run(command, capture_output=True, text=True, check=True)
        .stdout.lower()
        .split("\f")
    )
    return {
        n
        for (n, line), page in zip(expected_lines, pages, strict=False)
        if any(line[i : i + 5] in page for i in range(len(line) - 4))
    }


def main(image_directory, font_directory, count=200):
    fonts = [
        str(x) for x in sorted(Path(font_directory).rglob("*")) if x.suffix in (".ttf", ".otf")
    ]
    before, after, masked_fractions, rng = [], [], [], np.random.default_rng(0)
    for path in sorted(Path(image_directory).iterdir())[: int(count)]:
        clean = to_uint8(read_angiogram(path).pixels)
        lines = [str(rng.choice(NAMES)), "".join(rng.choice([*string.digits], 8))]
        pixels, boxes = add_text(clean, lines, int(rng.integers(9, 33)), fonts, rng)
        before.append((pixels, lines, boxes))
        after.append((to_uint8(remove_text(pixels)), lines, boxes))
        masked_fractions.append(find_text(clean).mean())
    with tempfile.TemporaryDirectory() as scratch:
        counts = [sorted(find_legible_frames(frames, Path(scratch))) for frames in (before, after)]
    print(
        f"Of {len(before)} frames, text is read in {len(counts[0])} before "
        f"and {len(counts[1])} after: {counts[1]}"
    )
    print(
        f"With no text, {np.count_nonzero(masked_fractions)} are touched, "
        f"in {np.mean(masked_fractions):.2%} of all pixels"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
