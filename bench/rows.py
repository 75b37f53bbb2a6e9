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

NGINX_SETTINGS = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{ worker_connections 12000; }}
http {{
  access_log off; sendfile on; tcp_nopush on; keepalive_requests 100000000;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
  scgi_temp_path .;
  server {{
    listen 127.0.0.1:{plain} backlog=4096;
    listen 127.0.0.1:{secure} ssl;
    ssl_certificate cert.pem; ssl_certificate_key key.pem; ssl_protocols TLSv1.3;
    location = / {{ default_type text/plain; return 200 "Hello, World!"; }}
    location /files/ {{ root .; }}
  }}
}}
"""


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
    """Writes what the HTTP servers serve, and gives nginx's plain and TLS ports."""
    (folder / "files").mkdir()
    (folder / "files" / "page.html").write_bytes(b"x" * 16384)
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
                    "-nodes", "-subj", "/CN=localhost", "-keyout", "key.pem", "-out", "cert.pem"],
                   cwd=folder, check=True, capture_output=True)
    plain, secure = free_port(), free_port()
    (folder / "nginx.conf").write_text(NGINX_SETTINGS.format(plain=plain, secure=secure))
    return plain, secure


def all_rows(build, site):
    def ours(*command, **options):
        return {name: Program([build / command[0], *command[1:]], {"RONDO_BACKEND": kind}, **options)
                for name, kind in [(RONDO, "io_uring"), (RONDO_EPOLL, "epoll")]}

    def peer(name):
        return Program([build / "bench" / name])

    def micro(name, title, peer_name, target=None):
        contenders = {**ours("bench/micro"), peer_name: peer(f"{peer_name.lower()}_micro")}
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

    plain, secure = prepare_site(site)
    nginx = ["/usr/sbin/nginx", "-e", "stderr", "-p", site, "-c", "nginx.conf"]
    server = ["examples/http_server", "--port", 0, "--root", site / "files"]
    file_servers = {**ours(*server), "nginx": Program(nginx, port=plain)}
    http_servers = {**file_servers, "h2o": peer("h2o_hello"),
                    "Node": Program(["node", ROOT / "bench/peers/node_hello.js"])}
    tls_servers = {**ours(*server, "--cert", site / "cert.pem", "--key", site / "key.pem"),
                   "nginx": Program(nginx, port=secure)}

    def http(name, title, contenders, url="http://127.0.0.1:{}/", depth=1, target=None):
        return Row(name, title, partial(measure.http, url=url, script=ROOT / "bench/wrk.lua",
                                        depth=depth), contenders, target)

    def memory(name, title, contenders, ceiling, request):
        return Row(name, title, partial(measure.idle_memory, request=request), contenders,
                   ceiling=ceiling, unit="bytes", most_rounds=1)

    def instructions(name, title, contenders, path, ceiling):
        return Row(name, title, partial(measure.instructions, path=path, folder=site), contenders,
                   ceiling=ceiling, unit="count", most_rounds=1)

    modules = build / "npm/node_modules"
    script_servers = {
        "Bun": Program([str(modules / ".bin/bun"), ROOT / "bench/peers/bun_server.js"]),
        "ws": Program(["node", ROOT / "bench/peers/ws_server.js"], {"NODE_PATH": str(modules)})}
    websocket_servers = {**ours("examples/websocket_echo", "--port", 0), **script_servers}
    upgrade = (b"GET / HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
               b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n")

    def websocket(name, title, *load, servers=websocket_servers):
        return replace(echo(name, title, *load, servers=servers), target=1)

    def compiler(source):
        return Program(["g++", "-std=c++20", "-O2", "-c", "-I", ROOT / "include", ROOT / source,
                        "-o", site / "compiled.o"])

    return [
        micro("await", "await a task that returns at once", "Asio", 1.3),
        micro("spawn", "spawn a task that returns at once", "Asio", 6),
        micro("yield", "1,000 tasks yielding", "Asio", 8),
        micro("channel", "a message through a channel of 64", "Asio", 9),
        micro("sleep-100k", "100,000 tasks sleeping 1 to 100 ms", "libuv"),
        micro("sleep", "a million tasks sleeping 1 to 100 ms", "libuv", 3),
        micro("refresh", "refresh one of 100,000 timers", "libuv", 5),
        micro("refresh-1m", "refresh one of a million timers", "libuv"),
        micro("pool", "an empty pool job, 64 in flight", "libuv", 2),
        micro("file", "a cached 4 KiB read, 32 in flight", "libuv", 2),
        echo("echo-1", "64-byte echo, 1 connection", 1, 64),
        echo("echo-64", "64-byte echo, 64 connections", 64, 64, target=1 / 1.05),
        echo("echo-1000", "64-byte echo, 1,000 connections", 1000, 64, target=1 / 1.05),
        echo("echo-10000", "64-byte echo, 10,000 connections", 10_000, 64),
        echo("stream", "64 KiB echo, 8 connections", 8, 65536),
        echo("connect", "connect, echo and close, 16 at once", 16, 64, "reconnect"),
        echo("one-loop", "64-byte echo, 64 connections, 1 loop on any core", 64, 64,
             servers=per_core(1)),
        echo("two-loops", "the same with 2 loops", 64, 64, servers=per_core(2)),
        http("http", "HTTP hello, 64 connections", http_servers, target=1.2),
        http("pipelined", "the same, 16 requests pipelined", http_servers, depth=16, target=8),
        http("static", "a 16 KiB static file", file_servers, "http://127.0.0.1:{}/files/page.html"),
        http("tls", "HTTP hello over TLS 1.3", tls_servers, "https://127.0.0.1:{}/"),
        websocket("ws-echo", "64-byte WebSocket echo, 100 connections", 100, 64, "websocket"),
        websocket("ws-stream", "16 KiB WebSocket echo, 100 connections", 100, 16384, "websocket"),
        websocket("ws-publish", "bursts of 16 messages to 1,000 subscribers", 1000, 64, "publish",
                  servers={**ours("bench/web"), **script_servers}),
        Row("upload", "a 1 GiB multipart upload", partial(measure.upload, figure="time"),
            ours("bench/web"), ceiling=10**9, most_rounds=3),
        Row("upload-memory", "the server's peak memory in that upload",
            partial(measure.upload, figure="memory"), ours("bench/web"), ceiling=16 << 20,
            unit="bytes", most_rounds=1),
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
        Row("compile", "compiling the echo server at -O2", measure.compile_time,
            {RONDO: compiler("examples/echo_server.cpp"),
             "Asio": compiler("bench/peers/asio_echo.cpp")}, 1, most_rounds=3),
        Row("compile-http", "compiling an HTTP hello at -O2", measure.compile_time,
            {RONDO: compiler("bench/http_hello.cpp")}, most_rounds=3),
    ]
