"""A TLS proxy on loopback, which sends each request to the next of its replicas."""

import ssl
import subprocess
import threading
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

_SELF_SIGN = (
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=proxy "
    "-addext subjectAltName=IP:127.0.0.1 -keyout tls.key -out tls.crt"
)


class _Forwarder(BaseHTTPRequestHandler):
    def forward(self):
        proxy, headers = self.server, dict(self.headers)
        host = headers.pop("Host")
        headers |= {name: value.format(host=host) for name, value in proxy.headers.items()}
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        port = proxy.replicas[next(proxy.turns) % len(proxy.replicas)]
        with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as replica:
            replica.request(self.command, self.path, body, headers)
            reply = replica.getresponse()
            self.send_response_only(reply.status)
            for name, value in reply.getheaders():
                if name.lower() != "transfer-encoding":
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.read())

    do_GET = do_POST = do_PUT = do_DELETE = forward  # noqa: N815


class TlsProxy(ThreadingHTTPServer):
    """`replicas` are ports. It adds `headers`, in which `{host}` is the host that was asked for."""

    request_queue_size = 64

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Forwarder)
        self.url = f"https://127.0.0.1:{self.server_port}"
        self.certificate = folder / "tls.crt"
        self.replicas, self.headers, self.turns = [], {}, count()
        subprocess.run(_SELF_SIGN.split(), cwd=folder, check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate, folder / "tls.key")
        self.socket = context.wrap_socket(
            self.socket, server_side=True, do_handshake_on_connect=False
        )

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
