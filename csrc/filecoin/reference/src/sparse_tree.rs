//! A Merkle tree of any size whose leaves are all alike, but for a few.

use std::collections::{BTreeMap, BTreeSet};

use filecoin_hashers::{Domain, HashFunction, Hasher, PoseidonArity};
use rayon::prelude::*;
use storage_proofs_core::merkle::MerkleProof;

struct Level<H: Hasher> {
    special: BTreeMap<usize, H::Domain>,
    filler: H::Domain,
}

impl<H: Hasher> Level<H> {
    fn node(&self, index: usize) -> H::Domain {
        self.special.get(&index).copied().unwrap_or(self.filler)
    }
}

pub struct SparseTree<H: Hasher> {
    /// The leaves first, and the root last.
    levels: Vec<Level<H>>,
    arities: Vec<usize>,
}

impl<H: Hasher> SparseTree<H> {
    /// A node has `arity` children, or what is left at the root.
    pub fn new(
        mut width: usize,
        arity: usize,
        special: BTreeMap<usize, H::Domain>,
        filler: H::Domain,
    ) -> Self {
        let hash = |children: Vec<H::Domain>| {
            H::Function::hash(&children.iter().flat_map(Domain::into_bytes).collect::<Vec<_>>())
        };
        let (mut levels, mut arities) = (vec![Level::<H> { special, filler }], Vec::new());
        while width > 1 {
            let (arity, below) = (arity.min(width), &levels[arities.len()]);
            let parents: BTreeSet<_> = below.special.keys().map(|index| index / arity).collect();
            let node = |at: usize| hash((0..arity).map(|i| below.node(at * arity + i)).collect());
            let special = parents.into_par_iter().map(|at| (at, node(at))).collect();
            levels.push(Level { special, filler: hash(vec![below.filler; arity]) });
            arities.push(arity);
            width /= arity;
        }
        Self { levels, arities }
    }

    pub fn node(&self, height: usize, index: usize) -> H::Domain {
        self.levels[height].node(index)
    }

    pub fn root(&self) -> H::Domain {
        self.node(self.arities.len(), 0)
    }

    pub fn open<Base, Sub, Top>(&self, leaf: usize) -> MerkleProof<H, Base, Sub, Top>
    where
        Base: PoseidonArity,
        Sub: PoseidonArity,
        Top: PoseidonArity,
    {
        let (mut path, mut at) = (Vec::new(), leaf);
        for (level, arity) in self.levels.iter().zip(&self.arities) {
            let first = at - at % arity;
            let siblings = (first..first + arity).filter(|&i| i != at).map(|i| level.node(i));
            path.push((siblings.collect(), at % arity));
            at /= arity;
        }
        MerkleProof::from_parts(self.node(0, leaf), self.root(), path)
    }
}
