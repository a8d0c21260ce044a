//! The wires of the gadgets that Filecoin's circuits are made of, computed with no constraints.
//!
//! Even when only values are wanted, the stock gadgets build a linear combination for each bit and
//! each S-box. These compute the same hashes on machine words and plain scalars, and write each
//! intermediate value where the stock gadget would allocate it. The matrices still come from the
//! stock circuits, so a wire out of place breaks a row, and no proof is made.

pub mod merkle;
pub mod poseidon;
pub mod sha256;
