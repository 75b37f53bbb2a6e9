"""seeds.py TARGET FOLDER: writes the inputs that a target's fuzzing starts from."""

import sys
from pathlib import Path

DATE = "Sun, 06 Nov 1994 08:49:37 GMT"
# A leading 0 picks the default of a choice.
SEEDS = {
    "request": [
        "0GET /a%20b?c=d HTTP/1.1\r\nHost: example.org:80\r\nConnection: close, Upgrade\r\n\r\n",
        "0\r\nPOST http://[::1]:8/x HTTP/1.0\r\nContent-Length: 5\r\nConnection: keep-alive\r\n\r\nhello",
        "0PUT / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: gzip, chunked\r\nExpect: 100-continue\r\n\r\n",
        "1CONNECT a:443 HTTP/1.1\r\nHost: a\r\n\r\n",
        "2OPTIONS * HTTP/1.1\r\nHost: a\r\n\r\n",
    ],
    "response": [
        "00HTTP/1.1 200 OK\r\nContent-Length: 2\r\nFolded: a\r\n b\r\nConnection: close\r\n\r\nhi",
        "00HTTP/1.1 206\r\nTransfer-Encoding: chunked\r\n\r\n",
        "11HTTP/1.0 304 Not Modified\r\nConnection: keep-alive\r\n\r\n",
        "20HTTP/1.1 101 Switching\r\nUpgrade: a\r\n\r\n",
    ],
    "chunked": [
        "05\r\nhello\r\nA ; name = \"quo\\\"ted\";b=c\r\n0123456789\r\n0\r\nSum: 1\r\n\r\nnext",
        "20\r\nA: b\r\nLonger: than the limit is\r\n\r\n",
        "0" + "0" * 4090 + "1\r\nx\r\n0\r\n\r\n",
    ],
    "url": [
        "http://Example.org:8080/a/b c/%41?q=1&r=%zz#top\n../d/./e?f",
        "https://[::ffff:1.2.3.4]/\n//other:1/",
        "http://a/b/c\n/:name/*rest",
        "http://user:secret@a\nhttps://b?c",
    ],
    "range": [
        "2Range: bytes=10-499\r\n",
        "0Range: bytes=-5\r\nIf-Range: \"tag\"\r\nIf-Match: W/\"a\", \"tag\"\r\n",
        f"3Range: bytes=5-,7-8\r\nIf-Range: {DATE}\r\nIf-None-Match: *\r\n",
        "4If-Modified-Since: Sunday, 06-Nov-94 08:49:37 GMT\r\n"
        "If-Unmodified-Since: Sun Nov  6 08:49:37 1994\r\n",
    ],
    "websocket": [
        "1\x01\x03Hel\x89\x00\x80\x04lo\xc3\xa9\x88\x02\x03\xe8",
        "0\x82\xfe\x00\x03\x01\x02\x03\x04abc\x8a\x80keys\x81\x81keysk",
    ],
    "multipart": [
        "pre\r\n--XX\r\nContent-Disposition: form-data; name=a; filename=\"../b\"\r\n\r\n1\r\n-\r\n--XX--",
        "--XX \r\ncontent-disposition: x; filename*=UTF-8''%2F\r\n\r\n--XX\r\n\r\n\r\n--XX--\r\n",
    ],
    "address": ["127.0.0.1:80", "[fe80::1%1]:65535", "::ffff:10.0.0.1", "example.org:0", "\1\0\0name"],
}

if len(sys.argv) == 1:
    print(*SEEDS)
else:
    for number, seed in enumerate(SEEDS[sys.argv[1]]):
        (Path(sys.argv[2]) / f"seed-{number}").write_bytes(seed.encode("latin-1"))
