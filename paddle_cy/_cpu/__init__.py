"""The CPU's answer to the back end's contract, and its native kernels of ops."""

from paddle_cy._cpu._backend import get_isa, get_num_threads, set_isa, set_num_threads, supported_isas

__all__ = ["get_isa", "get_num_threads", "set_isa", "set_num_threads", "supported_isas"]
