"""Compilation, LAPACK, threads and whitening: what the mathematics is built on."""
