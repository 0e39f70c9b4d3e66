"""The archive of GoogLeNet features that nearly every paper since 2016 has used."""

from typing import ClassVar

import sumbench

ARCHIVE_URL = "https://www.dropbox.com/s/tdknvkpz1jp6iuz/dsnet_datasets.zip?dl=1"
IN_ARCHIVE = ("summe", "tvsum", "ovp", "youtube")
ARCHIVE = sumbench.Download(
    ARCHIVE_URL, {sumbench.standard_file(name): sumbench.check_h5 for name in IN_ARCHIVE}
)


class StandardDataset(sumbench.VideoDataset):
    downloads: ClassVar[tuple[sumbench.Download, ...]] = (ARCHIVE,)

    def load(self, folder: sumbench.DataFolder, features: str | None) -> sumbench.VideoSet:
        return sumbench.find_h5(folder, self.name, features, ARCHIVE)
