"""Turns the samples in PyTorch's OpInfo into forms of call.

It runs in a process of its own: importing OpInfo changes torch's settings, and a wrong call may crash a CPU kernel.
"""
