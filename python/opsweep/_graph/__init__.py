"""Turns a PyTorch reference into a graph of primitives, which the C++ side evaluates and judges.

Most modules here import PyTorch, so the rest of opsweep imports them only when they are used.
"""
