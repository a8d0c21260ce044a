//! The wires of Filecoin's Merkle path gadgets.

use blstrs::Scalar;

use super::{poseidon, sha256};
use crate::vanilla::{Opening, Step, Tree};
use crate::wires::Wires;

/// A path that allocates its own position, which becomes an input. Returns the root.
pub fn public_path(wires: &mut Wires, tree: Tree, leaf: Scalar, opening: &Opening) -> Scalar {
    let root = opening.steps.iter().fold(leaf, |node, step| {
        wires.bits(step.index, step.index_bits());
        wires.all(&step.siblings);
        parent(wires, tree, node, step)
    });
    wires.input(opening.position().into());
    root
}

/// A path whose position is in earlier wires. Returns the root.
pub fn private_path(wires: &mut Wires, tree: Tree, leaf: Scalar, steps: &[Step]) -> Scalar {
    siblings(wires, steps);
    climb(wires, tree, leaf, steps)
}

pub fn siblings(wires: &mut Wires, steps: &[Step]) {
    steps.iter().for_each(|step| wires.all(&step.siblings));
}

/// A path whose position and siblings are both in earlier wires. Returns the root.
pub fn climb(wires: &mut Wires, tree: Tree, leaf: Scalar, steps: &[Step]) -> Scalar {
    steps.iter().fold(leaf, |node, step| parent(wires, tree, node, step))
}

/// `choices[index]`, by keeping one half for each bit of the index, the highest first.
pub fn select(wires: &mut Wires, mut choices: &[Scalar], index: usize) -> Scalar {
    while choices.len() > 1 {
        let (low, high) = choices.split_at(choices.len() / 2);
        choices = if index & low.len() == 0 { low } else { high };
        wires.all(choices);
    }
    choices[0]
}

fn parent(wires: &mut Wires, tree: Tree, node: Scalar, step: &Step) -> Scalar {
    let index = step.index as usize;
    let children = inserted(node, &step.siblings, index);
    match children.len() {
        2 => wires.all(&children),
        _ => place_among_eight(wires, node, &step.siblings, index, &children),
    }
    match tree {
        Tree::Data => sha256::hash_pair(wires, children[0], children[1]),
        Tree::Replica => poseidon::hash(wires, &children),
    }
}

fn inserted(node: Scalar, siblings: &[Scalar], index: usize) -> Vec<Scalar> {
    [&siblings[..index], &[node], &siblings[index..]].concat()
}

/// Each child is first chosen as if the node were in its half, and then for good. The two inner
/// places of a half need one more choice before that, by the lowest bit alone.
fn place_among_eight(
    wires: &mut Wires,
    node: Scalar,
    siblings: &[Scalar],
    index: usize,
    children: &[Scalar],
) {
    let (in_half, odd) = (index % 4, index % 2 == 1);
    wires.bits(u64::from(in_half == 0) | u64::from(in_half == 3) << 1, 2);
    for (three, four) in siblings.chunks(4).zip(children.chunks(4)) {
        let if_here = inserted(node, &three[..3], in_half);
        for place in 0..4 {
            match (place, odd) {
                (1, true) | (2, false) => wires.all(&[node]),
                (1, false) => wires.all(&[three[0]]),
                (2, true) => wires.all(&[three[2]]),
                _ => {}
            }
            wires.all(&[if_here[place], four[place]]);
        }
    }
}
