"""Operators that users define by PyTorch functions.

Only `catalog` and `interface` can be imported without PyTorch.
"""
