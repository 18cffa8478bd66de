"""Errors in units of the reported standard error, over many seeds and random models.

Run `python tests/sampling/calibration.py METHODS SEEDS [FAMILY...]` for a long campaign, as in
`auto,hmc 50`. It prints the mean and spread of each family's errors, which should be 0 and 1.
"""

import sys
import zlib

import numpy as np
from known_posteriors import FAMILIES

import hplp


def error(name, method, seed, ess=2000):
    """None if the run warned."""
    rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
    text, query, truth = FAMILIES[name](rng)
    size = {"n": 10 * ess} if method in ("lw", "rejection") else {"ess": ess}
    answer = hplp.parse(text).sample(query, method=method, seed=int(rng.integers(2**32)), **size)
    figure = answer.mean if answer.estimate is None else answer.estimate
    return None if answer.warnings else (figure - truth) / answer.stderr


def main(methods, seeds, *names):
    for name in names or FAMILIES:
        for method in methods.split(","):
            try:
                found = [error(name, method, seed) for seed in range(int(seeds))]
            except hplp.HplpError as refusal:
                print(f"{name:18}{method:5} refused: {refusal.problem}")
                continue
            z = np.array([x for x in found if x is not None] or [0.0])
            print(
                f"{name:18}{method:5} mean {z.mean():5.2f}  sd {z.std():4.2f}  "
                f"worst {np.abs(z).max():4.1f}  warned {found.count(None)}",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
