"""Real TLS, directly and through a proxy."""

import select
import socket
import socketserver
import threading
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding

from support.spools import answer, refusal, serve, use
from support.team import Team, backend_on
from unspool.store.keys.pem import to_pem


class Tunnel(socketserver.StreamRequestHandler):
    def handle(self):
        head = b"".join(iter(self.rfile.readline, b"\r\n")).decode()
        self.server.heads.append(head)
        with socket.create_connection(("127.0.0.1", int(head.split()[1].rpartition(":")[2]))) as far:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {far: self.connection, self.connection: far}
            while data := (ready := select.select(other, [], [])[0][0]).recv(1 << 16):
                other[ready].sendall(data)


@pytest.fixture
def proxy():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        server.heads, server.daemon_threads = [], True
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


def certificate_in(folder):
    key, name, now = Ed25519PrivateKey.generate(), x509.Name.from_rfc4514_string("CN=test"), datetime.now(UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False)
    (folder / "key.pem").write_bytes(to_pem(key))
    (folder / "chain.pem").write_bytes(builder.sign(key, None).public_bytes(Encoding.PEM))
    return str(folder / "chain.pem"), str(folder / "key.pem")


def test_tls_with_an_authority_of_ones_own_and_a_proxy(world, proxy):
    chain, key = certificate_in(world.root)
    _, url = serve(world, {}, "--port", "0", "--tls-cert", chain, "--tls-key", key)
    with backend_on(world.store) as backend:
        use(world, url, token := Team(backend, url).token("engineer"))
    assert "set SSL_CERT_FILE" in refusal(world, "runs")
    world.env |= {"SSL_CERT_FILE": chain, "HTTPS_PROXY": f"http://me:p%40ss@127.0.0.1:{proxy.server_address[1]}"}
    world.record("print(1)")
    (head,) = proxy.heads
    assert "Basic bWU6cEBzcw==" in head
    assert token not in head
    world.env["NO_PROXY"] = "example.invalid,127.0.0.1"
    assert [run["name"] for run in answer(world, "runs")] == ["first"]
    assert len(proxy.heads) == 1
    world.env |= {"NO_PROXY": "", "HTTPS_PROXY": "socks5://me:hidden@127.0.0.1:1"}
    assert "HTTPS_PROXY is not like" in refusal(world, "runs")
