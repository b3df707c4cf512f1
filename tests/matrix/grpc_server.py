"""Echoes every call, on gRPC's C core."""

from concurrent.futures import ThreadPoolExecutor

import grpc

server = grpc.server(ThreadPoolExecutor(4))
server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(
    "matrix", {"Echo": grpc.unary_unary_rpc_method_handler(lambda request, _: request)})])
server.add_insecure_port("0.0.0.0:50051")
server.start()
server.wait_for_termination()
