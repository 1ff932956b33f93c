"""Kernels as their authors write them, wrong and right, for check_kernels.py. Model-labelled."""

import os

# Triton reads it when a kernel is defined.
os.environ["TRITON_INTERPRET"] = "1"
