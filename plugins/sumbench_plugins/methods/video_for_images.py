"""The two video methods that the image paper compares with."""

import sumbench
from sumbench_plugins.methods.drdsn import DrDsn
from sumbench_plugins.methods.sumgan import SumGan

# Distance in a shuffled sequence means nothing, so DR-DSN's rule about far steps is off.
DrDsnForImages = sumbench.for_images(DrDsn, far_steps=None)
SumGanForImages = sumbench.for_images(SumGan)


@sumbench.hookimpl
def sumbench_methods() -> list[type[sumbench.ImageMethod]]:
    return [DrDsnForImages, SumGanForImages]
