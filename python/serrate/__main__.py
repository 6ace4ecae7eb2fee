"""Prints the frameworks and devices that serrate finds on this machine."""

import argparse
from pathlib import Path

import serrate
from serrate import _core
from serrate._backend.frameworks import describe


def _main() -> None:
    parser = argparse.ArgumentParser(prog="python -m serrate", description=__doc__)
    parser.add_argument("--version", action="version", version=f"serrate {serrate.__version__}")
    parser.add_argument(
        "--cmake-dir", action="store_true", help="print only the folder for CMake's serrate_DIR"
    )
    if parser.parse_args().cmake_dir:
        # In an editable install, what was built is not beside the Python sources.
        print(Path(_core.__file__).parent / "lib" / "cmake" / "serrate")
        return
    print(describe(serrate.frameworks()))
    print(f"cpu instruction set: {serrate.cpu_isa()}")
    print(f"best device: {serrate.best_device()}")


if __name__ == "__main__":
    _main()
