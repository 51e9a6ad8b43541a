"""An authority for real TLS on loopback, and a proxy that sends every host name to one loopback port."""

import base64
import datetime
import ipaddress
import select
import socket
import socketserver
import ssl
import threading

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

HOST_NAMES = ("localhost", "*.example.test", "*.googleapis.com")  # all but the first only ever reach the proxy


class Authority:
    """`path` is its certificate, and `context` serves one that it signed."""

    def __init__(self, folder, name="authority"):
        key, server_key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
        signs = x509.KeyUsage(*[False] * 5, True, True, False, False)
        own = _certificate(name, key, name, key, [(x509.BasicConstraints(True, None), True), (signs, True)])
        names = [*map(x509.DNSName, HOST_NAMES), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]
        served = _certificate("server", server_key, name, key, [(x509.SubjectAlternativeName(names), False)])
        self.path = folder / f"{name}.pem"
        self.path.write_bytes(own)
        secret = server_key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        (chain := folder / f"{name}-server.pem").write_bytes(served + secret)
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.load_cert_chain(chain)


def _certificate(subject, key, issuer, issuer_key, extensions):
    now, day = datetime.datetime.now(datetime.timezone.utc), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(
        issuer_name=x509.Name.from_rfc4514_string(f"CN={issuer}"),
        subject_name=x509.Name.from_rfc4514_string(f"CN={subject}"),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - day,
        not_valid_after=now + day,
    )
    own_id = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
    issuer_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer_key.public_key())
    for extension, is_critical in [*extensions, (own_id, False), (issuer_id, False)]:
        builder = builder.add_extension(extension, is_critical)
    return builder.sign(issuer_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


class Proxy(socketserver.ThreadingTCPServer):
    """It speaks CONNECT and SOCKS5. `refusals` has a status, or None, for each of its next tunnels."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Tunnel)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.port = port
        self.refusals = []
        self.asked = []
        self.logins = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client that gave up is no fault of the proxy's."""


class _Tunnel(socketserver.StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        is_open = self._socks() if self.request.recv(1, socket.MSG_PEEK) == b"\x05" else self._connect()
        if not is_open:
            return
        with socket.create_connection(("127.0.0.1", self.server.port)) as upstream:
            other = {self.request: upstream, upstream: self.request}
            while data := (sender := select.select(list(other), [], [])[0][0]).recv(65536):
                other[sender].sendall(data)

    def _connect(self):
        self.server.asked.append(self.rfile.readline().split()[1].decode())
        while line := self.rfile.readline().strip():
            if line.lower().startswith(b"proxy-authorization"):
                self.server.logins.append(base64.b64decode(line.split()[-1]).decode())
        refusal = self.server.refusals.pop(0) if self.server.refusals else None
        self.wfile.write(f"HTTP/1.1 {refusal or 200} Said\r\n\r\n".encode())
        return not refusal

    def _socks(self):
        self.rfile.read(self.rfile.read(2)[1])
        self.wfile.write(b"\x05\x00")
        assert self.rfile.read(4)[3] == 3, "the proxy is to look up the name"
        host = self.rfile.read(self.rfile.read(1)[0]).decode()
        self.server.asked.append(f"{host}:{int.from_bytes(self.rfile.read(2), 'big')}")
        self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
        return True
