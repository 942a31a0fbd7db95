"""Graphs on our own tensor-core kernels, compiled by NVRTC and launched through CuPy."""
