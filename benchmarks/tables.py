"""Rewrite the tables of docs/benchmarks.md from the recorded results, and measure nothing."""

import argparse
from importlib import import_module

from benchmarks import common


def main():
    recorded = sorted(file.stem for file in common.RESULTS.glob("*.jsonl"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--benchmarks", nargs="*", choices=recorded, default=recorded)
    common.measuring = False
    for name in parser.parse_args().benchmarks:
        module = import_module(f"benchmarks.{name}")
        # A benchmark whose main() takes options or starts processes has a write_tables() too.
        getattr(module, "write_tables", module.main)()


if __name__ == "__main__":
    main()
