//! Reads the field elements and Merkle proofs of a vanilla proof, from JSON or bincode.
//!
//! Filecoin's own types keep these private, differ for each sector size, and panic on a proof of
//! the wrong shape. Names and the order of fields here are those of their serialised form.

use blstrs::Scalar;
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};

use crate::error::{require, require_count, Error, Result, Status};

/// A node of either tree: 32 bytes, little-endian, below the modulus.
#[derive(Clone, Copy)]
pub struct Node(pub Scalar);

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(from: D) -> std::result::Result<Self, D::Error> {
        let value = Scalar::from_bytes_le(&<[u8; 32]>::deserialize(from)?);
        value.into_option().map(Node).ok_or_else(|| D::Error::custom("a node is out of range"))
    }
}

pub fn nodes<'de, D: Deserializer<'de>>(from: D) -> std::result::Result<Vec<Scalar>, D::Error> {
    Ok(Vec::<Node>::deserialize(from)?.into_iter().map(|node| node.0).collect())
}

/// A field of the request that holds one field element.
pub fn element(name: &str, bytes: &[u8]) -> Result<Scalar> {
    let malformed = |cause| Error::new(Status::Malformed, format!("{name} {cause}"));
    let wrong_length = |_| malformed(format!("has {} bytes, and needs 32", bytes.len()));
    let value = Scalar::from_bytes_le(bytes.try_into().map_err(wrong_length)?);
    value.into_option().ok_or_else(|| malformed("is not below the field's modulus".into()))
}

pub fn from_bincode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    bincode::deserialize(bytes).map_err(|error| {
        let cause = match *error {
            bincode::ErrorKind::Io(_) => "it ends too soon".into(),
            other => other.to_string(),
        };
        Error::new(Status::Malformed, format!("it cannot be read as bincode: {cause}"))
    })
}

#[derive(Clone, Copy)]
pub enum Tree {
    /// Binary, by SHA-256.
    Data,
    /// By Poseidon, with eight children a node, or two where a last level needs no more.
    Replica,
}

impl Tree {
    fn arities(self, leaves: u64) -> Vec<usize> {
        let bits = leaves.ilog2() as usize;
        match self {
            Tree::Data => vec![2; bits],
            Tree::Replica => [vec![8; bits / 3], vec![2; bits % 3]].concat(),
        }
    }
}

/// One level of a path: the node goes before `siblings[index]`.
#[derive(Deserialize)]
pub struct Step {
    #[serde(rename = "hashes", deserialize_with = "nodes")]
    pub siblings: Vec<Scalar>,
    pub index: u64,
}

impl Step {
    pub fn index_bits(&self) -> u32 {
        (self.siblings.len() + 1).ilog2()
    }
}

/// A leaf and its path, upward.
#[derive(Deserialize)]
#[serde(from = "MerkleProof")]
pub struct Opening {
    pub leaf: Scalar,
    pub root: Scalar,
    pub steps: Vec<Step>,
}

impl Opening {
    /// The gadgets rely on this: each step has the tree's arity, and an index within it.
    pub fn check_shape(&self, tree: Tree, leaves: u64) -> Result<()> {
        let arities = tree.arities(leaves);
        require_count("levels in a path", &self.steps, arities.len())?;
        for (step, arity) in self.steps.iter().zip(arities) {
            require_count("siblings in a level", &step.siblings, arity - 1)?;
            require!(Malformed, step.index < arity as u64, "a path has index {}", step.index);
        }
        Ok(())
    }

    pub fn check(&self, tree: Tree, leaves: u64, challenge: u64) -> Result<()> {
        self.check_shape(tree, leaves)?;
        self.check_position(challenge)
    }

    pub fn check_position(&self, challenge: u64) -> Result<()> {
        let opened = self.position();
        require!(Rejected, opened == challenge, "it opens node {opened}, not node {challenge}");
        Ok(())
    }

    pub fn position(&self) -> u64 {
        self.steps.iter().rev().fold(0, |above, step| above << step.index_bits() | step.index)
    }
}

#[derive(Deserialize)]
struct MerkleProof {
    data: Tiers,
}

#[derive(Deserialize)]
enum Tiers {
    Single { root: Node, leaf: Node, path: Path },
    Sub { base_proof: Path, sub_proof: Path, root: Node, leaf: Node },
    Top { base_proof: Path, sub_proof: Path, top_proof: Path, root: Node, leaf: Node },
}

#[derive(Deserialize)]
struct Path {
    path: Vec<Step>,
}

impl From<MerkleProof> for Opening {
    fn from(proof: MerkleProof) -> Self {
        let (root, leaf, tiers) = match proof.data {
            Tiers::Single { root, leaf, path } => (root, leaf, vec![path]),
            Tiers::Sub { base_proof, sub_proof, root, leaf } => {
                (root, leaf, vec![base_proof, sub_proof])
            }
            Tiers::Top { base_proof, sub_proof, top_proof, root, leaf } => {
                (root, leaf, vec![base_proof, sub_proof, top_proof])
            }
        };
        let steps = tiers.into_iter().flat_map(|tier| tier.path).collect();
        Self { leaf: leaf.0, root: root.0, steps }
    }
}
