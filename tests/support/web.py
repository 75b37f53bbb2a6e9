"""Certificates, and other people's HTTP servers, for the tests of the HTTP examples."""

import contextlib
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path


def output_of(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, check=True, timeout=120,
                          **options).stdout


def curl(*args, **options):
    return output_of("curl", "--silent", "--show-error", "--noproxy", "*", *args, **options)


class Authority:
    """Makes NAME.pem and NAME.key in a folder, all for loopback unless told otherwise."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.pem, self.key = self.files("root")
        self.new_key("root", "-x509", "-days", 2, "-out", self.pem)

    def files(self, name):
        return self.folder / f"{name}.pem", self.folder / f"{name}.key"

    def new_key(self, name, *flags):
        return output_of("openssl", "req", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
                         "-nodes", "-subj", f"/CN={name}", "-keyout", self.files(name)[1], *flags)

    def issue(self, name, hosts="DNS:localhost,IP:127.0.0.1", days=2, self_signed=False):
        pem, key = self.files(name)
        signer = ["-key", key] if self_signed else ["-CA", self.pem, "-CAkey", self.key]
        output_of("openssl", "x509", "-req", "-copy_extensions", "copy", "-days", days, *signer,
                  "-out", pem, input=self.new_key(name, "-addext", f"subjectAltName={hosts}"))
        if days == 0:
            time.sleep(1.1)
        return pem, key


@contextlib.contextmanager
def running(*command, **options):
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def nginx(folder, pem, key, http2=False):
    """Serves `folder` as / and redirects /moved to /data. Gives the http and the https port."""
    with socket.create_server(("127.0.0.1", 0)) as plain, \
            socket.create_server(("127.0.0.1", 0)) as secure:
        ports = plain.getsockname()[1], secure.getsockname()[1]
        temporary = " ".join(f"{kind}_temp_path {kind};"
                             for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        user = "user root;" if os.geteuid() == 0 else ""
        version = "http2" if http2 else ""
        Path(folder, "nginx.conf").write_text(f"""
            daemon off; {user} pid nginx.pid; events {{}}
            http {{ access_log off; {temporary}
                server {{ listen 127.0.0.1:{ports[0]} {version}; listen 127.0.0.1:{ports[1]} ssl {version};
                    keepalive_requests 50;
                    ssl_certificate {pem}; ssl_certificate_key {key}; root {folder};
                    location /moved {{ return 302 /data; }} }} }}""")
        # It inherits the listeners, as it does when upgraded, so nobody can take the ports first.
        inherited = [plain.fileno(), secure.fileno()]
        for listener in (plain, secure):
            listener.setblocking(False)
        program = shutil.which("nginx", path=os.environ["PATH"] + ":/usr/sbin")
        with running(program, "-p", folder, "-c", "nginx.conf", "-e", "nginx.log", pass_fds=inherited,
                     env={"NGINX": "".join(f"{fd};" for fd in inherited)}):
            yield ports


NODE_SERVER = """
const fs = require('fs'), [folder, pem, key] = process.argv.slice(1);
function answer(request, response) {
  if (request.url === '/data') fs.createReadStream(folder + '/data').pipe(response);
  else if (request.url === '/moved') response.writeHead(302, {Location: '/data'}).end();
  else if (request.url === '/mirror') request.pipe(response);
  else if (request.url === '/cut') response.write('part', () => request.socket.destroy());
  else if (request.url.includes('/describe')) {
    response.writeHead(201, {'Set-Cookie': ['a=1', 'b=2'], Connection: 'X-Hop', 'X-Hop': '1'});
    response.addTrailers({Sum: '1'});
    response.end(JSON.stringify({url: request.url, ...request.headers}));
  } else response.writeHead(404).end();
}
const identity = {cert: fs.readFileSync(pem), key: fs.readFileSync(key)};
const listen = (server) =>
  new Promise((done) => server.listen(0, '127.0.0.1', () => done(server.address().port)));
Promise.all([listen(require('http').createServer(answer)),
             listen(require('https').createServer(identity, answer))])
  .then((ports) => console.log(ports.join(' ')));
"""


@contextlib.contextmanager
def node(folder, pem, key):
    """The same with Node's server, which has a few more routes."""
    with running("node", "-e", NODE_SERVER, folder, pem, key, stdout=subprocess.PIPE) as process:
        yield tuple(map(int, process.stdout.readline().split()))
