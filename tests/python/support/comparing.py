"""What the tests of `requant compare` share: a model, its samples, and a way to run the command."""

import json

import numpy as np

from support.compared_models import (
    Quantizer,
    calibrated_ranges,
    network,
    network_weights,
    pictures,
)
from support.suite import model_file

WEIGHTS = network_weights()
SAMPLES = pictures(4)
FLOAT = network(WEIGHTS)
RANGES = calibrated_ranges(FLOAT, SAMPLES)


def int8(**faults):
    return Quantizer(FLOAT, RANGES, **faults).build()


def snr(wanted, found):
    """In decibels."""
    noise = np.sum(np.square(np.subtract(found, wanted, dtype=float)))
    return np.inf if noise == 0 else 10 * np.log10(np.sum(np.square(wanted, dtype=float)) / noise)


def by_node(report):
    return {layer["node"]: layer for layer in report["layers"]}


class Compare:
    """A call gives the JSON report. It takes paths, models as bytes or ModelProtos, and arrays."""

    def __init__(self, requant_cli, folder):
        self.requant_cli, self.folder = requant_cli, folder

    def saved(self, item):
        path = self.folder / f"file{len(list(self.folder.iterdir()))}"
        if isinstance(item, np.ndarray):
            np.save(path, item)
            return path.with_suffix(".npy")
        return model_file(item, path)

    def attempt(self, *arguments, data=SAMPLES):
        return self.requant_cli(
            "compare", *map(self.saved, arguments), "--data", self.saved(data), "--threads", 1
        )

    def __call__(self, *arguments, data=SAMPLES):
        done = self.attempt(*arguments, "--json", data=data)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)
