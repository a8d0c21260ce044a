//! The wires of neptune's first Poseidon gadget, from its constants and plain field arithmetic.

use blstrs::Scalar;
use ff::Field;
use filecoin_hashers::{POSEIDON_CONSTANTS_11, POSEIDON_CONSTANTS_2, POSEIDON_CONSTANTS_8};
use neptune::poseidon::{Arity, PoseidonConstants};

use crate::wires::Wires;

/// The tag, and a column of eleven layers.
const MAX_WIDTH: usize = 12;

/// A node of a tree, a column's hash or `comm_r`.
pub fn hash(wires: &mut Wires, preimage: &[Scalar]) -> Scalar {
    match preimage.len() {
        2 => hash_with(wires, &POSEIDON_CONSTANTS_2, preimage),
        8 => hash_with(wires, &POSEIDON_CONSTANTS_8, preimage),
        11 => hash_with(wires, &POSEIDON_CONSTANTS_11, preimage),
        other => unreachable!("no Filecoin circuit hashes {other} elements"),
    }
}

/// Each S-box allocates its input x, unless that is a wire already, then x², x⁴ and x⁵ plus the
/// next round's key. The tag is a constant, so its first S-box allocates nothing.
pub fn hash_with<A: Arity<Scalar>>(
    wires: &mut Wires,
    constants: &PoseidonConstants<Scalar, A>,
    preimage: &[Scalar],
) -> Scalar {
    // The last round has no keys.
    let mut keys = constants.compressed_round_constants.iter();
    let mut key = || keys.next().copied().unwrap_or(Scalar::ZERO);
    let mut storage = [constants.domain_tag; MAX_WIDTH];
    let state = &mut storage[..=A::to_usize()];
    state[1..].copy_from_slice(preimage);

    state.iter_mut().for_each(|x| *x += key());
    state[0] = state[0].square().square() * state[0] + key();
    state[1..].iter_mut().for_each(|x| power(wires, x, key()));

    let (mds, half) = (&constants.mds_matrices.m, constants.half_full_rounds);
    for _ in 1..half {
        mix(state, mds);
        state.iter_mut().for_each(|x| s_box(wires, x, key()));
    }
    mix(state, &constants.pre_sparse_matrix);
    for sparse in &constants.sparse_matrixes {
        s_box(wires, &mut state[0], key());
        let first = state[0];
        state[0] = dot(state, sparse.w_hat.iter());
        state[1..].iter_mut().zip(&sparse.v_rest).for_each(|(x, weight)| *x += first * weight);
    }
    for round in 0..half {
        if round > 0 {
            mix(state, mds);
        }
        state.iter_mut().for_each(|x| s_box(wires, x, key()));
    }
    wires.value(dot(state, mds.iter().map(|row| &row[1])))
}

#[inline]
fn s_box(wires: &mut Wires, x: &mut Scalar, key: Scalar) {
    wires.value(*x);
    power(wires, x, key);
}

#[inline]
fn power(wires: &mut Wires, x: &mut Scalar, key: Scalar) {
    let square = wires.value(x.square());
    *x *= wires.value(square.square());
    *x += key;
    wires.value(*x);
}

#[inline]
fn dot<'a>(state: &[Scalar], weights: impl Iterator<Item = &'a Scalar>) -> Scalar {
    state.iter().zip(weights).fold(Scalar::ZERO, |sum, (x, weight)| sum + x * weight)
}

fn mix(state: &mut [Scalar], matrix: &[Vec<Scalar>]) {
    let mut before = [Scalar::ZERO; MAX_WIDTH];
    before[..state.len()].copy_from_slice(state);
    for (column, x) in state.iter_mut().enumerate() {
        *x = dot(&before, matrix.iter().map(|row| &row[column]));
    }
}
