//! SnapDeals: from the vanilla proofs of a sector's update to the wires of its partitions.

use blstrs::Scalar;
use ff::{Field, PrimeField};
use filecoin_proofs::TreeRHasher;
use filecoin_proofs_api::{MerkleTreeTrait, RegisteredUpdateProof};
use rayon::prelude::*;
use serde::Deserialize;
use storage_proofs_core::parameter_cache::CacheableParameters;
use storage_proofs_update::constants::{
    h_default, h_select, hs, POSEIDON_CONSTANTS_GEN_RANDOMNESS,
};
use storage_proofs_update::{EmptySectorUpdateCircuit, EmptySectorUpdateCompound, PublicParams};

use crate::error::{require, require_count, Result, Within};
use crate::gadgets::merkle::{climb, private_path, select, siblings};
use crate::gadgets::{poseidon, sha256};
use crate::job::{for_sector_size, Job, Request};
use crate::recorder::{record_repeated, Recording};
use crate::vanilla::{element, from_bincode, nodes, Node, Opening, Tree};
use crate::wires::Wires;

#[derive(Deserialize)]
struct Partition {
    comm_c: Node,
    /// The row of this partition's share of the data tree at which its challenges' paths end.
    #[serde(deserialize_with = "nodes")]
    apex: Vec<Scalar>,
    proofs: Vec<ChallengeProof>,
}

#[derive(Deserialize)]
struct ChallengeProof {
    old: Opening,
    data: Opening,
    new: Opening,
}

struct Challenge {
    node: u64,
    /// Of its bits.
    first_wire: usize,
}

pub struct Update {
    parameters: PublicParams,
    comm_r_old: Scalar,
    comm_d_new: Scalar,
    comm_r_new: Scalar,
    partitions: Vec<Partition>,
}

fn randomness(wires: &mut Wires, preimage: [Scalar; 2]) -> Scalar {
    poseidon::hash_with(wires, &POSEIDON_CONSTANTS_GEN_RANDOMNESS, &preimage)
}

impl Update {
    pub fn read(request: &Request) -> Result<Self> {
        let proof_type: RegisteredUpdateProof = request.proof_type()?;
        let parameters = PublicParams::from_sector_size(proof_type.sector_size().into());
        require_count("partitions", &request.vanilla_proofs, parameters.partition_count)?;
        let read = |bytes: &[u8]| -> Result<Partition> {
            let partition: Partition = from_bincode(bytes)?;
            require_count("apex leaves", &partition.apex, parameters.apex_leaf_count)?;
            require_count("challenges", &partition.proofs, parameters.challenge_count)?;
            let leaves = parameters.sector_nodes as u64;
            for proof in &partition.proofs {
                proof.old.check_shape(Tree::Replica, leaves)?;
                proof.data.check_shape(Tree::Data, leaves)?;
                proof.new.check_shape(Tree::Replica, leaves)?;
            }
            Ok(partition)
        };
        Ok(Self {
            comm_r_old: element("comm_r_old", request.comm_r_old)?,
            comm_d_new: element("comm_d_new", request.comm_d_new)?,
            comm_r_new: element("comm_r_new", request.comm_r_new)?,
            partitions: (request.vanilla_proofs.iter().enumerate())
                .map(|(k, bytes)| read(bytes).within(|| format!("partition {k}")))
                .collect::<Result<_>>()?,
            parameters,
        })
    }

    /// The bits of a challenge below those that name its partition.
    fn bits_in_partition(&self) -> usize {
        self.parameters.challenge_bit_len - self.parameters.partition_bit_len
    }

    /// One bit for each count of high bits that the circuit allows, and the network's is set.
    fn chosen_high_bits(&self) -> u64 {
        let nodes = self.parameters.sector_nodes;
        h_select(nodes, h_default(nodes))
    }

    /// The commitments and the apex. Returns phi, the seed of the encoding.
    fn header(&self, wires: &mut Wires, k: u64, partition: &Partition) -> Result<Scalar> {
        let PublicParams { sector_nodes, partition_bit_len, .. } = self.parameters;
        let selector = k | self.chosen_high_bits() << partition_bit_len;
        wires.public(selector.into());
        wires.bits(selector, (partition_bit_len + hs(sector_nodes).len()) as u32);
        wires.value(k.into());
        for commitment in [self.comm_r_old, self.comm_d_new, self.comm_r_new] {
            wires.public(commitment);
        }
        let phi = randomness(wires, [self.comm_d_new, self.comm_r_old]);

        let (first, comm_c) = (&partition.proofs[0], partition.comm_c.0);
        let above_apex = &first.data.steps[self.bits_in_partition()..];
        wires.all(&[comm_c, first.old.root, first.new.root]);
        wires.all(&partition.apex);
        siblings(wires, above_apex);
        let old = poseidon::hash(wires, &[comm_c, first.old.root]);
        require!(Rejected, old == self.comm_r_old, "the old replica does not hash to comm_r_old");
        let new = poseidon::hash(wires, &[comm_c, first.new.root]);
        require!(Rejected, new == self.comm_r_new, "the new replica does not hash to comm_r_new");

        let mut row = partition.apex.clone();
        while row.len() > 1 {
            row = row.chunks(2).map(|pair| sha256::hash_pair(wires, pair[0], pair[1])).collect();
        }
        let root = climb(wires, Tree::Data, row[0], above_apex);
        require!(Rejected, root == self.comm_d_new, "the apex does not lead to comm_d_new");
        Ok(phi)
    }

    /// The challenges are cut from digests of `comm_r_new`. These are the header's last wires.
    fn challenges(&self, wires: &mut Wires, k: u64) -> Vec<Challenge> {
        let (count, width) = (self.parameters.challenge_count, self.bits_in_partition());
        let per_digest = Scalar::CAPACITY as usize / width;
        let digests = count.div_ceil(per_digest) as u64;
        let mut challenges = Vec::new();
        for j in 0..digests {
            let index = wires.value((k * digests + j).into());
            let digest = randomness(wires, [self.comm_r_new, index]);
            let first_wire = wires.count;
            let bytes = wires.unpacked(digest);
            let bit = |i: usize| u64::from(bytes[i / 8] >> (i % 8) & 1);
            let cut = |n| (n * width..(n + 1) * width).rev().fold(k, |high, i| high << 1 | bit(i));
            let challenge = |n| Challenge { node: cut(n), first_wire: first_wire + n * width };
            challenges.extend((0..per_digest).map(challenge));
        }
        challenges.truncate(count);
        challenges
    }

    fn challenge_wires(
        &self,
        partition: &Partition,
        proof: &ChallengeProof,
        node: u64,
        phi: Scalar,
    ) -> Result<Wires> {
        let PublicParams { sector_nodes, challenge_bit_len, apex_leaf_bit_len, .. } =
            self.parameters;
        for opening in [&proof.old, &proof.data, &proof.new] {
            opening.check_position(node)?;
        }
        let mut run = Wires::default();
        let wires = &mut run;
        let mut chosen = Scalar::ZERO;
        for (i, count) in hs(sector_nodes).into_iter().enumerate() {
            let high = wires.value((node >> (challenge_bit_len - count)).into());
            chosen += wires.value(high * Scalar::from(self.chosen_high_bits() >> i & 1));
        }
        wires.value(chosen);
        let rho = randomness(wires, [phi, chosen]);
        let (old, data) = (wires.value(proof.old.leaf), wires.value(proof.data.leaf));
        let scaled = wires.value(data * rho);
        let new = wires.value(old + scaled);

        let first = &partition.proofs[0];
        let root = private_path(wires, Tree::Replica, old, &proof.old.steps);
        require!(Rejected, root == first.old.root, "the old node does not lead to its root");
        let root = private_path(wires, Tree::Replica, new, &proof.new.steps);
        require!(Rejected, root == first.new.root, "the encoded node does not lead to its root");
        let below_apex = self.bits_in_partition() - apex_leaf_bit_len;
        let apex = select(wires, &partition.apex, node as usize >> below_apex);
        let root = private_path(wires, Tree::Data, data, &proof.data.steps[..below_apex]);
        require!(Rejected, root == apex, "the data does not lead to the apex");
        Ok(run)
    }
}

impl Job for Update {
    fn sector_size(&self) -> u64 {
        32 * self.parameters.sector_nodes as u64
    }

    fn partitions(&self) -> usize {
        self.partitions.len()
    }

    /// The proof type's own `circuit_identifier` names the PoRep circuit.
    fn circuit_id(&self) -> Result<String> {
        fn name<T: MerkleTreeTrait<Hasher = TreeRHasher>>(parameters: &PublicParams) -> String {
            EmptySectorUpdateCompound::<T>::cache_identifier(parameters)
        }
        Ok(for_sector_size!(self.sector_size(), name(&self.parameters)))
    }

    /// The blocks are copies, except that each reads its own challenge's bits in the header.
    fn record(&self) -> Result<Recording> {
        fn record<T: MerkleTreeTrait<Hasher = TreeRHasher>>(of: &Update) -> Result<Recording> {
            let circuit = EmptySectorUpdateCircuit::<T>::blank(of.parameters.clone());
            let name = |i| format!("get_challenge_high_bits (c_index={i})");
            record_repeated(circuit, name, of.parameters.challenge_count)
        }
        let recording = for_sector_size!(self.sector_size(), record(self))?;
        let mut digests = Wires::default();
        let challenges = self.challenges(&mut digests, 0);
        let before_digests = recording.header.aux - digests.count;
        let first_wire = |i: usize| before_digests + challenges[i].first_wire;
        let bits = first_wire(0)..first_wire(0) + self.bits_in_partition();
        Ok(recording.unrolled(|i, aux| match bits.contains(&aux) {
            true => aux - bits.start + first_wire(i),
            false => aux,
        }))
    }

    fn wires(&self, k: usize) -> Result<Vec<Wires>> {
        let (partition, mut header) = (&self.partitions[k], Wires::default());
        let phi =
            self.header(&mut header, k as u64, partition).within(|| format!("partition {k}"))?;
        let challenges = self.challenges(&mut header, k as u64);
        let blocks = challenges.par_iter().enumerate().map(|(i, challenge)| {
            self.challenge_wires(partition, &partition.proofs[i], challenge.node, phi)
                .within(|| format!("partition {k}, challenge {i}"))
        });
        rayon::iter::once(Ok(header)).chain(blocks).collect()
    }
}
