"""CPU time to scan a zip of single-frame DICOM files, up to the limit on members.

python -m Testing.Benchmarks.archives [FILE_COUNT...]
"""

import io
import sys
import tempfile
import time
import zipfile
from pathlib import Path

from CoronaryMGMLib.phantom import make_phantom
from CoronaryMGMLib.reading.archives import MAX_MEMBERS
from CoronaryMGMLib.reading.sources import Inventory
from Testing.helpers import write_dicom

FRAMES_PER_SERIES = 40


def write_archive(path, file_count):
    """The headers have no angles and no times, so that the scan decodes every frame."""
    pixels = make_phantom(0, size=128).angiogram.pixels
    attributes = {"SeriesInstanceUID": "1.2.77777777", "InstanceNumber": 88888888}
    template = write_dicom(io.BytesIO(), pixels, **attributes).getvalue()
    with zipfile.ZipFile(path, "w") as archive:
        for index in range(file_count):
            series = 10**7 + index // FRAMES_PER_SERIES
            content = template.replace(b"77777777", b"%d" % series)
            archive.writestr(f"{series}/IM{index}", content.replace(b"88888888", b"%08d" % index))


def main(file_counts):
    for file_count in file_counts:
        with tempfile.TemporaryDirectory() as directory:
            write_archive(path := Path(directory, "export.zip"), file_count)
            start_time = time.process_time()
            cine_count = len(Inventory.from_paths([path]).sources)
            duration_s = time.process_time() - start_time
        print(f"{file_count} files, {cine_count} cines: {duration_s:.1f} s")


if __name__ == "__main__":
    main([*map(int, sys.argv[1:])] or [800, MAX_MEMBERS])
