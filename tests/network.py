"""A fixture that records the network addresses that a test uses."""

import socket

import pytest


@pytest.fixture
def socket_addresses(monkeypatch):
    """The `(host, port)` of each connection or DNS lookup. Any but 127.0.0.1 is blocked."""
    addresses = []
    connect, getaddrinfo = socket.socket.connect, socket.getaddrinfo

    def record_address(address):
        addresses.append(address)
        if address[0] != "127.0.0.1":
            raise ConnectionRefusedError(f"the test blocked access to {address}")

    def record_connection(sock, address):
        record_address(address)
        return connect(sock, address)

    def record_lookup(host, port, *arguments, **options):
        record_address((host, port))
        return getaddrinfo(host, port, *arguments, **options)

    monkeypatch.setattr(socket.socket, "connect", record_connection)
    monkeypatch.setattr(socket, "getaddrinfo", record_lookup)
    return addresses
