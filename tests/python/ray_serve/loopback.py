"""Runs as each of Ray's workers starts."""

import importlib


def confine():
    """A replica opens a port for other deployments on all interfaces, and has no setting for it."""
    ports = importlib.import_module("ray._common.tls_utils")
    add_port = ports.add_port_to_grpc_server
    ports.add_port_to_grpc_server = lambda server, address, *rest, **named: add_port(
        server, address.replace("[::]", "127.0.0.1"), *rest, **named
    )
