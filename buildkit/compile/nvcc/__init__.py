"""Runs nvcc's own steps in its place: in parallel, and with cicc and ptxas cached apart."""
