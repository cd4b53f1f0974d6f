"""AVI, MP4 and QuickTime files, which are decoded whole."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from ..angiogram import MAX_VALUES, Angiogram, check_size, compute_pixel_aspect
from ..errors import CoronaryMGMError
from ..imaging.cine import Cine

VIDEO_SUFFIXES = (".avi", ".mp4", ".mov", ".m4v")


def open_video(path: Path) -> Cine:
    import av  # it is slow to import

    frames: list[np.ndarray | None] = []
    # Other containers, such as playlists, could make the decoder open further files or addresses.
    with (
        open(path, "rb") as file,
        av.open(file, "r", container_options={"format_whitelist": "avi,mov"}) as video,
    ):
        if not video.streams.video:
            raise CoronaryMGMError("this file holds no video")
        stream = video.streams.video[0]
        check_size(stream.height, stream.width, stream.frames)
        pixel_width, quarter_turns = float(stream.sample_aspect_ratio or 1), 0
        for packet in video.demux(stream):
            try:
                for decoded in packet.decode():
                    quarter_turns = decoded.rotation // 90
                    frames.append(np.rot90(decoded.to_ndarray(format="gray"), quarter_turns))
            except av.InvalidDataError:
                frames.append(None)
            check_size(stream.height, stream.width, len(frames))
            if len(frames) * stream.height * stream.width > MAX_VALUES:
                raise CoronaryMGMError(f"a video may hold {MAX_VALUES:,} pixels; use DICOM")
    if not frames:
        raise CoronaryMGMError("the video holds no frame")
    aspect = compute_pixel_aspect(*((pixel_width, 1) if quarter_turns % 2 else (1, pixel_width)))

    def read(frame: int) -> Angiogram:
        if (pixels := frames[frame]) is None:
            raise CoronaryMGMError(f"frame {frame} is damaged")
        return Angiogram(pixels, frame=frame, pixel_aspect=aspect)

    return Cine(len(frames), read)
