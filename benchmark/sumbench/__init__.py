"""The public API of sumbench: all that a plugin imports."""

from sumbench.api.context import Context
from sumbench.api.data import DataFolder, Download
from sumbench.api.errors import BenchError, Undefined
from sumbench.api.hooks import hookimpl
from sumbench.api.plugin import param
from sumbench.api.video import (
    Labels,
    Prediction,
    Video,
    VideoDataset,
    VideoMethod,
    VideoMetric,
    VideoSet,
    VideoSummary,
)
from sumbench.core.keys import fingerprint_file
from sumbench.video.arrays import make_video
from sumbench.video.h5 import check_h5, find_h5, read_h5, reading_h5, standard_file
from sumbench.video.shots import shots_from_starts
from sumbench.video.summary import references_from_ratings

__all__ = [
    "BenchError",
    "Context",
    "DataFolder",
    "Download",
    "Labels",
    "Prediction",
    "Undefined",
    "Video",
    "VideoDataset",
    "VideoMethod",
    "VideoMetric",
    "VideoSet",
    "VideoSummary",
    "check_h5",
    "find_h5",
    "fingerprint_file",
    "hookimpl",
    "make_video",
    "param",
    "read_h5",
    "reading_h5",
    "references_from_ratings",
    "shots_from_starts",
    "standard_file",
]
