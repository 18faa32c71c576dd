"""Servers on this machine's loopback, for a sandbox to reach or to be kept from."""

import io
import ssl
import subprocess
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import StreamRequestHandler, ThreadingTCPServer


class _Served:
    """`seen` has all that it was sent."""

    daemon_threads = True

    def __enter__(self):
        self.seen, self.port = [], self.server_address[1]
        self.address = f"127.0.0.1:{self.port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        pass


class _Pages(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_GET(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(self.path + sent.decode())
        body = self.server.pages.get(self.path, b"hello")
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET


class WebServer(_Served, ThreadingHTTPServer):
    def __init__(self, pages=None, certificate=None):
        super().__init__(("127.0.0.1", 0), _Pages)
        self.pages = pages or {}
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)


class _Shout(StreamRequestHandler):
    def handle(self):
        # As a database does, it speaks first.
        self.wfile.write(b"ready\n")
        for line in self.rfile:
            self.server.seen.append(line.decode())
            self.wfile.write(line.upper())


class TcpServer(_Served, ThreadingTCPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Shout)


def certificate(folder):
    """For 127.0.0.1, with its key."""
    files = folder / "server.crt", folder / "server.key"
    options = [
        "-x509",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
    ]
    options += ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    options += ["-out", files[0], "-keyout", files[1]]
    subprocess.run(["openssl", "req", *options], check=True, capture_output=True)
    return files


def package_index():
    """The pages of an index that has one package, `greeting`."""
    name, about = "greeting-1.0-py3-none-any.whl", "greeting-1.0.dist-info"
    with zipfile.ZipFile(wheel := io.BytesIO(), "w") as archive:
        archive.writestr("greeting.py", "TEXT = 'installed'\n")
        metadata = "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n"
        archive.writestr(f"{about}/METADATA", metadata)
        kind = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        archive.writestr(f"{about}/WHEEL", kind)
        archive.writestr(f"{about}/RECORD", "")
    link = f'<!DOCTYPE html><a href="/{name}">{name}</a>'.encode()
    return {"/simple/greeting/": link, f"/{name}": wheel.getvalue()}
