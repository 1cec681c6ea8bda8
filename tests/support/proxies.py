"""The ways to a server that every guard must hold on."""

import socket

from lab import standins
from lab.network import free_port
from lab.pki import Authority
from lab.waiting import wait_for

TRANSPORTS = ("direct", "http", "https", "socks5")


class Proxies:
    def __init__(self, network):
        ca = Authority(network.folder / "proxies")
        own = ca.issue("proxy", "127.0.0.1")
        self.env = {"SSL_CERT_FILE": str(ca.cert)}
        self.urls, self.processes = {"direct": ""}, {}
        for scheme, program, *more in (
            ("http", "connect_proxy"),
            ("https", "connect_proxy", own.cert, own.key),
            ("socks5", "socks_proxy"),
        ):
            port = free_port()
            self.urls[scheme] = f"{scheme}://127.0.0.1:{port}"
            self.processes[scheme] = network.start(
                scheme, standins.command(program, f"127.0.0.1:{port}", *more)
            )
            wait_for(lambda port=port: socket.create_connection(("127.0.0.1", port)).close() is None)

    def visits(self):
        return sum(each.output().count("CONNECT") for each in self.processes.values())
