"""Prints the frameworks and devices that serrate finds on this machine."""

import argparse

import serrate
from serrate._backend.frameworks import describe


def _main() -> None:
    parser = argparse.ArgumentParser(prog="python -m serrate", description=__doc__)
    parser.add_argument("--version", action="version", version=f"serrate {serrate.__version__}")
    parser.parse_args()
    print(describe(serrate.frameworks()))
    print(f"best device: {serrate.best_device()}")


if __name__ == "__main__":
    _main()
