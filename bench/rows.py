"""What is compared, and with whom."""

import socket
import subprocess
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Callable, Optional

import measure
from measure import Program

ROOT = Path(__file__).resolve().parent.parent
RONDO, RONDO_EPOLL = "rondo", "rondo on epoll"

FILES = {"1k.html": 1 << 10, "16k.html": 16 << 10, "1m.bin": 1 << 20}
BROWSER = ["User-Agent: Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0",
           "Accept: text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8",
           "Accept-Language: en-GB,en;q=0.5", "Accept-Encoding: gzip, deflate, br, zstd",
           "Referer: http://127.0.0.1/api/resource150/9876", "Connection: keep-alive",
           "Cookie: session=5f2b8c1d9e7a4f60b3c2d1e0a9f8b7c6; theme=dark", "Sec-Fetch-Dest: document",
           "Sec-Fetch-Mode: navigate"]
CLOSE = ["Connection: close"]


@dataclass
class Row:
    name: str
    title: str
    sample: Callable
    contenders: dict
    # The best of these peers should cost at least `target` times what rondo does.
    target: Optional[float] = None
    judged_against: tuple = ()
    # Or else rondo should cost no more than this.
    ceiling: Optional[int] = None
    unit: str = "time"
    most_rounds: int = 1000


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def prepare_site(folder):
    """Writes what the HTTP servers serve."""
    (folder / "files").mkdir()
    for name, size in FILES.items():
        (folder / "files" / name).write_bytes(b"x" * size)
    (folder / "index.html").write_text("Hello, World!")
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
                    "-nodes", "-subj", "/CN=localhost", "-keyout", "key.pem", "-out", "cert.pem"],
                   cwd=folder, check=True, capture_output=True)


def prepare_nginx(folder, upstream):
    """Gives one nginx as a program for each port that it listens on."""
    ports = {name: free_port() for name in ["plain", "secure", "http2", "proxy", "relay"]}
    routes = " ".join(f"location /api/resource{number}/ {{ return 200 12345; }}"
                      for number in range(1, 201))
    text = (ROOT / "bench/peers/nginx.conf").read_text()
    for name, value in {**ports, "upstream": upstream, "routes": routes}.items():
        text = text.replace(f"@{name}", str(value))
    settings = folder / f"nginx-{ports['plain']}.conf"
    settings.write_text(text)
    command = ["/usr/sbin/nginx", "-e", "stderr", "-p", folder, "-c", settings]
    return {name: Program(command, port=port) for name, port in ports.items()}


def all_rows(build, site):
    def ours(*command, **options):
        return {name: Program([build / command[0], *command[1:]], {"RONDO_BACKEND": kind}, **options)
                for name, kind in [(RONDO, "io_uring"), (RONDO_EPOLL, "epoll")]}

    def peer(name):
        return Program([build / "bench" / name])

    tokio = str(build / "tokio/target/release/tokio_peer")
    modules = build / "npm/node_modules"
    bun = str(modules / ".bin/bun")
    micro_peers = {"Asio": peer("asio_micro"), "libuv": peer("libuv_micro"), "Tokio": Program([tokio])}

    def micro(name, title, peer_name=None, target=None):
        contenders = {**ours("bench/micro"), **({peer_name: micro_peers[peer_name]} if peer_name else {})}
        return Row(name, title, partial(measure.micro, workload=name, folder=site), contenders, target)

    echo_servers = {**ours("examples/echo_server", "--port", 0), "liburing": peer("liburing_echo"),
                    "libuv": peer("libuv_echo"), "Asio": peer("asio_echo")}

    def per_core(loops):
        return {**ours("bench/echo_per_core", loops, cores=measure.CORES),
                "libuv": Program([build / "bench/libuv_echo", *["two"] * (loops - 1)],
                                 cores=measure.CORES)}

    def echo(name, title, *load, target=None, servers=echo_servers):
        return Row(name, title, lambda server: measure.echo(server, build / "bench/echo_load", *load),
                   servers, target, ("liburing",) if target else ())

    prepare_site(site)
    upstream = replace(prepare_nginx(site, free_port())["plain"], cores=measure.LOAD_CORES)
    origin = f"127.0.0.1:{upstream.port}"
    nginx = prepare_nginx(site, upstream.port)
    server = ["examples/http_server", "--port", 0, "--root", site / "files"]
    file_servers = {**ours(*server), "nginx": nginx["plain"]}
    http_servers = {**file_servers, "h2o": peer("h2o_hello"), "hyper": Program([tokio, "serve"]),
                    "Bun": Program([bun, ROOT / "bench/peers/bun_hello.js"]),
                    "Node": Program(["node", ROOT / "bench/peers/node_hello.js"])}
    tls_servers = {**ours(*server, "--cert", site / "cert.pem", "--key", site / "key.pem"),
                   "nginx": nginx["secure"]}
    proxies = {**ours("examples/reverse_proxy", "--port", 0, "--upstream", f"http://{origin}"),
               "nginx": nginx["proxy"]}
    relays = {**ours("examples/tcp_proxy", "--port", 0, "--upstream", origin), "nginx": nginx["relay"]}
    nghttpd_port = free_port()
    http2_servers = {**ours("examples/http2_server", "--port", 0), "nginx": nginx["http2"],
                     "nghttpd": Program(["/usr/sbin/nghttpd", "--no-tls", "-a", "127.0.0.1", "-d", site,
                                         nghttpd_port], port=nghttpd_port),
                     "h2o": peer("h2o_hello")}
    redis_port = free_port()
    stores = {**ours("examples/kv_server", "--port", 0),
              "Redis": Program(["redis-server", "--bind", "127.0.0.1", "--port", redis_port,
                                "--save", "", "--dir", site], port=redis_port)}

    def http(name, title, contenders, path="/", target=None, depth=1, **load):
        url = ("https" if contenders is tls_servers else "http") + "://127.0.0.1:{}" + path
        return Row(name, title, partial(measure.http, url=url, script=ROOT / "bench/wrk.lua",
                                        depth=depth, **load), contenders, target)

    def needs_upstream(row):
        return replace(row, sample=partial(measure.with_upstream, sample=row.sample, upstream=upstream))

    def memory(name, title, contenders, ceiling, request):
        return Row(name, title, partial(measure.idle_memory, request=request), contenders,
                   ceiling=ceiling, unit="bytes", most_rounds=1)

    def instructions(name, title, contenders, path, ceiling):
        return Row(name, title, partial(measure.instructions, path=path, folder=site), contenders,
                   ceiling=ceiling, unit="count", most_rounds=1)

    script_servers = {
        "Bun": Program([bun, ROOT / "bench/peers/bun_server.js"]),
        "ws": Program(["node", ROOT / "bench/peers/ws_server.js"], {"NODE_PATH": str(modules)})}
    websocket_servers = {**ours("examples/websocket_echo", "--port", 0), **script_servers}
    upgrade = (b"GET / HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
               b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n")

    def websocket(name, title, *load, servers=websocket_servers):
        return replace(echo(name, title, *load, servers=servers), target=1)

    simulation = {RONDO: Program([build / "examples/simulation"])}

    def compiler(source):
        return Program(["g++", "-std=c++20", "-O2", "-c", "-I", ROOT / "include", ROOT / source,
                        "-o", site / "compiled.o"])

    return [
        micro("await", "await a task that gives a `long`", "Asio", 1.5),
        micro("spawn", "spawn a task that returns at once", "Asio", 6),
        micro("yield", "1,000 tasks yielding", "Asio", 8),
        micro("channel", "a message through a channel of 64", "Asio", 9),
        micro("thread-channel", "the same from another thread", "Tokio", 2),
        micro("cancel", "cancel a task five frames deep"),
        micro("race", "a race that a task loses"),
        micro("sleep-100k", "100,000 tasks sleeping 1 to 100 ms", "libuv"),
        micro("sleep", "a million tasks sleeping 1 to 100 ms", "libuv", 3),
        micro("refresh", "refresh one of 100,000 timers", "libuv", 3),
        micro("refresh-1m", "refresh one of a million timers", "libuv"),
        micro("pool", "an empty pool job, 64 in flight", "libuv", 2),
        micro("file", "a cached 4 KiB read, 32 in flight", "libuv", 2),
        micro("stat", "`stat` of a cached name", "libuv", 4),
        micro("read-file", "`read_file` of a cached 2 KB file", "libuv", 6),
        micro("unix-write", "16-byte writes to a Unix socket", "libuv", 1),
        micro("read-line", "`read_line` of 40 bytes", "Tokio"),
        micro("udp", "send and receive a 64-byte datagram", "libuv"),
        echo("echo-1", "64-byte echo, 1 connection", 1, 64),
        echo("echo-64", "64-byte echo, 64 connections", 64, 64, target=1 / 1.05),
        echo("echo-1000", "64-byte echo, 1,000 connections", 1000, 64, target=1 / 1.05),
        echo("echo-10000", "64-byte echo, 10,000 connections", 10_000, 64),
        replace(echo("stream", "64 KiB echo, 8 connections", 8, 65536), target=1,
                judged_against=("libuv",)),
        echo("connect", "connect, echo and close, 16 at once", 16, 64, "reconnect"),
        echo("one-loop", "64-byte echo, 64 connections, 1 loop on any core", 64, 64,
             servers=per_core(1)),
        echo("two-loops", "the same with 2 loops", 64, 64, servers=per_core(2)),
        Row("kv", "`kv_server`, SET and GET, 16 pipelined", measure.redis, stores, 1.5),
        needs_upstream(http("relay", "`tcp_proxy`, 1 MiB", relays, "/files/1m.bin", 2.5)),
        http("http", "HTTP hello, 64 connections", http_servers, target=1),
        replace(http("pipelined", "the same, 16 requests pipelined", http_servers, target=1.5, depth=16),
                judged_against=("Bun",)),
        http("close", "hello with `Connection: close`", file_servers, target=1.1, headers=CLOSE),
        http("browser", "a browser's request to the 151st of 200 routes",
             {**ours("bench/many_routes"), "nginx": nginx["plain"]}, "/api/resource151/12345", 1.25,
             headers=BROWSER),
        http("static-1k", "a 1 KiB static file", file_servers, "/files/1k.html", 1.7),
        http("static-16k", "a 16 KiB static file", file_servers, "/files/16k.html", 1.7),
        http("static-1m", "a 1 MiB static file", file_servers, "/files/1m.bin", 1),
        needs_upstream(http("proxy", "`reverse_proxy`, hello", proxies, target=1.3)),
        needs_upstream(http("proxy-1m", "`reverse_proxy`, 1 MiB", proxies, "/files/1m.bin", 2)),
        needs_upstream(Row("client", "the HTTP client, 32 hellos in flight",
                           partial(measure.client, url=f"http://{origin}/"),
                           {**ours("bench/fetch"), "hyper": Program([tokio])})),
        http("tls", "HTTP hello over TLS 1.3", tls_servers),
        http("tls-close", "the same with a new connection each", tls_servers, target=1.1, headers=CLOSE,
             connections=8),
        http("tls-1m", "a 1 MiB static file over TLS", tls_servers, "/files/1m.bin", 1.5, connections=8),
        Row("http2", "HTTP/2 hello, 16 connections of 32 streams", measure.http2, http2_servers, 2,
            ("nghttpd",)),
        websocket("ws-echo", "64-byte WebSocket echo, 100 connections", 100, 64, "websocket"),
        websocket("ws-stream", "16 KiB WebSocket echo, 100 connections", 100, 16384, "websocket"),
        websocket("ws-publish", "bursts of 16 messages to 1,000 subscribers", 1000, 64, "publish",
                  servers={**ours("bench/web"), **script_servers}),
        Row("upload", "a 1 GiB multipart upload", partial(measure.upload, figure="time"),
            ours("bench/web"), ceiling=10**9, most_rounds=3),
        Row("upload-memory", "the server's peak memory in that upload",
            partial(measure.upload, figure="memory"), ours("bench/web"), ceiling=16 << 20,
            unit="bytes", most_rounds=1),
        Row("seeds", "a simulated minute of the `simulation` example",
            lambda program: measure.seeds(program, "--seeds", 100), simulation, ceiling=10**7),
        Row("hosts", "the same with 100 hosts",
            lambda program: measure.seeds(program, "--seeds", 3, "--clients", 97), simulation),
        # Valgrind cannot run io_uring.
        instructions("instructions", "instructions for an HTTP hello",
                     {RONDO_EPOLL: file_servers[RONDO_EPOLL], "h2o": peer("h2o_hello")}, "/", 3000),
        instructions("routes", "the same through the 151st of 200 routes",
                     {RONDO_EPOLL: ours("bench/many_routes")[RONDO_EPOLL]}, "/api/resource151/12345",
                     4000),
        Row("middleware", "instructions added by three middleware",
            partial(measure.added_instructions, folder=site),
            {RONDO_EPOLL: ours("bench/web", 3)[RONDO_EPOLL]}, ceiling=600, unit="count", most_rounds=1),
        memory("ws-memory", "memory per idle WebSocket", websocket_servers, 1024, upgrade),
        memory("echo-memory", "memory per idle echo connection", echo_servers, 512, b"x"),
        memory("http-memory", "memory per idle HTTP connection", http_servers, 512,
               b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"),
        Row("compile", "compiling the echo server at -O2", measure.process_time,
            {RONDO: compiler("examples/echo_server.cpp"),
             "Asio": compiler("bench/peers/asio_echo.cpp")}, 1, most_rounds=3),
        Row("compile-http", "compiling an HTTP hello at -O2", measure.process_time,
            {RONDO: compiler("bench/http_hello.cpp")}, most_rounds=3),
    ]
