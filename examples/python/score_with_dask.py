"""Classify each .npy file in a folder on Dask, and print its name, best class and score.

    python score_with_dask.py MODEL FOLDER [--scheduler ADDRESS]

Each file holds one input. Without a scheduler it starts a local cluster of two processes. The workers need
requant and must see the folder, but not the model's file: the model travels to them as a pickle.
"""

import argparse
from pathlib import Path

import numpy as np
from distributed import Client, LocalCluster

import requant


def score(path: Path, model: requant.Model) -> tuple[int, float]:
    scores = model.run([np.load(path)], dequantize=True)[0].ravel()
    return int(scores.argmax()), float(scores.max())


def score_folder(client: Client, model: requant.Model, folder: Path) -> None:
    paths = sorted(folder.absolute().glob("*.npy"))
    # Each worker then loads the model once, and its threads share it.
    shared = client.scatter(model, broadcast=True, hash=False)
    results = client.gather(client.map(score, paths, model=shared))
    for path, (best, value) in zip(paths, results, strict=True):
        print(f"{path.name}\t{best}\t{value:.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scheduler", help="the address of a running Dask scheduler")
    arguments = parser.parse_args()
    model = requant.load(arguments.model)
    if arguments.scheduler:
        with Client(arguments.scheduler) as client:
            score_folder(client, model, arguments.folder)
    else:
        with (
            LocalCluster(n_workers=2, host="127.0.0.1", dashboard_address=None) as cluster,
            Client(cluster) as client,
        ):
            score_folder(client, model, arguments.folder)


if __name__ == "__main__":
    main()
