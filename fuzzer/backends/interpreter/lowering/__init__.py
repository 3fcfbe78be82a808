"""Lowers the ops that only Triton IR has. Arithmetic, loops and branches are the emulator's.

A pointer is an integer: its address, with the number of the argument that it stems from in its top bits.
"""
