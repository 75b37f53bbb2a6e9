"""Checks that each folder of include/rondo includes only itself and the rows above its own."""

import re
import sys
from pathlib import Path

ROWS = [["base"], ["backend"], ["core"], ["time", "sync", "pool"], ["io"], ["fs"], ["net", "os"],
        ["lowlevel"], ["diagnostics", "tls"], ["http", "cluster", "sim"], ["websocket", "http2"]]
ROW_OF = {folder: number for number, row in enumerate(ROWS) for folder in row}
PUBLIC_NAMES_ONLY = ["tls", "http", "https", "cluster", "websocket", "http2"]
ROOT = Path(__file__).parent.parent / "include" / "rondo"


def faults(header):
    text = header.read_text()
    folder = header.relative_to(ROOT).parts[0].removesuffix(".hpp")
    included = re.findall(r"#include <rondo/(\w+)", text)
    if folder == "rondo":
        yield from (f"includes {name}" for name in included
                    if name in ("http", "https", "tls", "cluster", "websocket", "sim", "http2"))
    elif folder != "https":
        if folder not in ROW_OF:
            yield "is in no layer"
            return
        for name in included:
            above = ROW_OF.get(name, len(ROWS)) < ROW_OF[folder]
            if name != folder and (not above or name == "tls"):
                yield f"includes {name}"
    may_know = folder == "backend" or header.name == "ring_call.hpp"
    if not may_know and re.search(r"\b(io_uring|epoll)_\w+\(|liburing\.h|sys/epoll\.h", text):
        yield "knows which backend runs"
    if folder not in ("tls", "https") and "<openssl/" in text:
        yield "includes OpenSSL"
    if header.stem not in ("gzip", "compress") and re.search(r"#include <(zlib|.*/gzip)", text):
        yield "includes zlib"
    if folder != "http2" and "<nghttp2/" in text:
        yield "includes nghttp2"
    if folder in PUBLIC_NAMES_ONLY and re.search(r"\bdetail\b(::| \{)", text):
        yield "uses a name that is not public"
    if re.search(r"\b(http|http2|tls|cluster|websocket)::internal::", text):
        yield "uses another part's internal name"


found = [f"{header}: {fault}" for header in sorted(ROOT.rglob("*.hpp")) for fault in faults(header)]
sys.exit("\n".join(found) or None)
