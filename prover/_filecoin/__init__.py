"""Proves Filecoin's four circuits, from vanilla proofs.

`library` builds and loads the Rust in csrc/filecoin, `jobs` reads requests with it, `keys` opens
parameter files, and `partitions` proves. `service` answers Curio and `bench` measures.
"""
