"""The memory and time that each image baseline takes to select half of 50,000 x 512 features.

    python perf/image_memory.py [METHOD]...

Each runs in a fresh process. Growth is its peak resident memory, less what it held after its
imports, so the 98 MB of features count. Linux only.
"""

import resource
import sys
import time
from multiprocessing import get_context

import numpy as np
import psutil

from sumbench.core.params import configure
from sumbench.core.registry import Registry
from sumbench.core.training import Training
from sumbench.images.collection import Streamed

IMAGES, WIDTH, CLASSES, RATIO = 50_000, 512, 10, 0.5
#: Later epochs and shuffles repeat the first one's allocations.
SHORT = {"epochs": 1, "shuffles": 1}
METHODS: dict[str, dict[str, int]] = {
    "random": {},
    "stratified": {},
    "kmeans": {},
    "kcenter": {},
    "facility-location": {},
    "herding": {},
    "herding-per-class": {},
    "drdsn": SHORT,
    "sumgan": SHORT | {"hidden": 32, "pretrain_epochs": 0},
}


def generated_images() -> Streamed:
    rng = np.random.default_rng(0)
    labels = np.arange(IMAGES) % CLASSES
    features = rng.standard_normal((IMAGES, WIDTH), np.float32)
    features[np.arange(IMAGES), labels] += 10
    features /= np.sqrt(np.vecdot(features, features))[:, None]
    return Streamed(features=features, labels=labels, sources=[None] * IMAGES)


def measure(name: str) -> str:
    method = configure(Registry().get("method", name, "images"), METHODS[name])
    before, started = psutil.Process().memory_info().rss, time.process_time()
    images, training, k = generated_images(), Training(), round(RATIO * IMAGES)
    training.set_up(method, WIDTH)
    method.fit(images, RATIO, training)
    with training.predicting():
        assert len(set(method.select(images, k, training))) == k
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    cells = (name, f"{(peak - before) / 2**20:,.0f}", f"{time.process_time() - started:.0f}")
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    print("| Method | Growth, MB | CPU seconds |\n|---|--:|--:|")
    with get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for row in pool.imap(measure, sys.argv[1:] or METHODS):
            print(row, flush=True)
