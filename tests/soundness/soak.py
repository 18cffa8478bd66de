"""Runs many of the campaign's programs, families interleaved, and prints each failure at once."""

import argparse
import random
import resource
import signal
import sys
import time
import traceback
import warnings
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor

import campaign

FAMILIES = campaign.FAMILIES | campaign.CHECKS
COLUMNS = ["programs", "answered", "refused", "within 1e-3", "run twice", "failed", "seconds"]
MOST_SECONDS = 30  # Of CPU time. Work is metered, so a program that takes this long has hung.
MOST_BYTES = 4 << 30


class Hang(BaseException):
    """No `except Exception` of the engine may swallow it."""


def _hang(*_):
    raise Hang(f"no end after {MOST_SECONDS} CPU seconds")


def check(program):
    name, seed = program
    start = time.process_time()
    warnings.simplefilter("error", RuntimeWarning)
    signal.signal(signal.SIGPROF, _hang)
    signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
    try:
        tally = campaign.run(name, seed)
    except (Exception, Hang):
        tally = Counter(["programs", "failed"])
        print(f"FAILED {name} {seed}\n{traceback.format_exc(-8)}", flush=True)
    signal.setitimer(signal.ITIMER_PROF, 0)
    tally["seconds"] = time.process_time() - start
    if tally["seconds"] > MOST_SECONDS / 6:
        print(f"SLOW {name} {seed}: {tally['seconds']:.0f} s", flush=True)
    return name, tally


def programs(names, count, first):
    seeds = dict.fromkeys(names, first)
    for name in random.Random(first).choices(names, [FAMILIES[n].percent for n in names], k=count):
        yield name, seeds[name]
        seeds[name] += 1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("families", nargs="*", help=f"of {', '.join(FAMILIES)}; by default, all")
    parser.add_argument("--seed", type=int, default=0, help="each family's first seed")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_intermixed_args()
    if unknown := set(options.families) - FAMILIES.keys():
        parser.error(f"there is no family {min(unknown)}")
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    tallies = defaultdict(Counter)
    spread = ProcessPoolExecutor(options.jobs).map if options.jobs > 1 else map
    listed = programs(options.families or list(FAMILIES), options.count, options.seed)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        for done, (name, tally) in enumerate(spread(check, listed), 1):
            tallies[name].update(tally)
            if done % 250 == 0:
                print(f"{done} programs", flush=True)
    except KeyboardInterrupt:
        print("stopped early")
    finally:
        total = sum(tallies.values(), Counter())
        print(f"{'family':<12}" + "".join(f"{column:>12}" for column in COLUMNS))
        for name, tally in [*sorted(tallies.items()), ("all", total)]:
            print(f"{name:<12}" + "".join(f"{tally[column]:>12.0f}" for column in COLUMNS))
    if wide := [name for name, tally in tallies.items() if not FAMILIES[name].converges(tally)]:
        print(f"too few converged in {', '.join(wide)}")
    return 1 if total["failed"] or wide else 0


if __name__ == "__main__":
    sys.exit(main())
