"""unity.py OUTPUT SOURCE...: joins C++ files into one, so that the library is compiled once."""

import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path


def includes_of(source: Path) -> Iterator[str]:
    for name in re.findall(r"^#include (\S+)", source.read_text(), flags=re.M):
        beside = source.parent / name.strip('"')
        yield f'"{beside}"' if name.startswith('"') and beside.exists() else name


def as_one_file(sources: Sequence[Path]) -> str:
    """All the includes come first, and then each source in a namespace of its own."""
    lines = [f"#include {name}  // NOLINT" for source in sources for name in includes_of(source)]
    for source in sources:
        lines += [f"namespace in_{source.parent.name}_{source.stem} {{",
                  f'#include "{source}"  // NOLINT', "}"]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(as_one_file([Path(name).resolve() for name in sys.argv[2:]]))
