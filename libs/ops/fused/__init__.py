"""Triton kernels for training on a GPU. Each does in one launch what a function of the same name does in PyTorch.

Only `gpu` may be imported without Triton. It decides when a kernel is used, and imports it then.
"""
