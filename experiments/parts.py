"""The command line of an experiment that has parts."""

import argparse
from collections.abc import Sequence


def chosen_parts(description: str | None, parts: Sequence[str]) -> Sequence[str]:
    """Those that the command line names, or all."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", metavar="part", help=f"any of {', '.join(parts)}; by default all")
    chosen = parser.parse_args().parts or parts
    if not set(chosen) <= set(parts):
        parser.error(f"valid parts: {', '.join(parts)}")
    return chosen
