//! Makes up valid vanilla proofs for sectors of any size, without sealing them.
//!
//! A proof opens only the challenged nodes and their parents, so the rest of each tree can be one
//! value.

use std::any::Any;
use std::collections::BTreeMap;

use anyhow::{bail, ensure, Context, Result};
use blstrs::Scalar;
use ff::Field;
use filecoin_hashers::poseidon::{PoseidonDomain, PoseidonFunction, PoseidonHasher};
use filecoin_hashers::sha256::{Sha256Function, Sha256Hasher};
use filecoin_hashers::{Domain, HashFunction};
use filecoin_proofs::parameters::public_params;
use filecoin_proofs::{FallbackPoStSectorProof, SectorUpdateConfig, VanillaProof};
use filecoin_proofs_api::post::generate_fallback_sector_challenges;
use filecoin_proofs_api::seal::{SealCommitPhase1Output, VanillaSealProof};
use filecoin_proofs_api::{
    MerkleTreeTrait, RegisteredPoStProof, RegisteredSealProof, RegisteredUpdateProof, NODE_SIZE,
};
use rand::{rngs::StdRng, Rng, SeedableRng};
use storage_proofs_core::{drgraph::Graph, proof::ProofScheme};
use storage_proofs_porep::stacked::{
    generate_replica_id, Column, ColumnProof, EncodingProof, LabelingProof, Proof, PublicInputs,
    ReplicaColumnProof, StackedDrg, Tau, TOTAL_PARENTS,
};
use storage_proofs_post::fallback::SectorProof;
use storage_proofs_update as update;

use crate::case::{numbered, Bytes, Case, PROVER_ID, RANDOMNESS, SEED, TICKET};

use crate::sparse_tree::SparseTree;

/// In the order of their proof types.
const SECTOR_SIZES: [u64; 5] = [2 << 10, 8 << 20, 512 << 20, 32 << 30, 64 << 30];
const SECTOR_NUMBER: u64 = 1;
/// Enough that no two siblings are alike near a root.
const SPECIAL_LEAVES: usize = 300;

pub fn case(kind: &str, size: u64) -> Result<Case> {
    let row = SECTOR_SIZES.iter().position(|&each| each == size).context("no such sector size")?;
    let (row, random) = (row as u32, &mut StdRng::seed_from_u64(size));
    match kind {
        "porep" => for_sector_size!(size, porep(numbered(5 + row)?, random)),
        "snap-deals" => for_sector_size!(size, snap_deals(numbered(row)?, random)),
        "window-post" => for_sector_size!(size, post(numbered(10 + row)?, random)),
        "winning-post" => for_sector_size!(size, post(numbered(row)?, random)),
        _ => bail!("the kinds are porep, snap-deals, window-post and winning-post"),
    }
}

fn scattered<D: Domain>(nodes: usize, random: &mut StdRng) -> BTreeMap<usize, D> {
    let value = |random: &mut StdRng| Scalar::from(random.gen::<u64>()).cube().into();
    (0..SPECIAL_LEAVES).map(|_| (random.gen_range(0..nodes), value(random))).collect()
}

fn data_tree(nodes: usize, random: &mut StdRng) -> SparseTree<Sha256Hasher> {
    SparseTree::new(nodes, 2, scattered(nodes, random), Scalar::ZERO.into())
}

fn replica_tree(
    nodes: usize,
    leaves: BTreeMap<usize, PoseidonDomain>,
) -> SparseTree<PoseidonHasher> {
    SparseTree::new(nodes, 8, leaves, Scalar::from(u64::MAX).cube().into())
}

fn plus(label: PoseidonDomain, data: Scalar) -> PoseidonDomain {
    (Scalar::from(label) + data).into()
}

/// The challenges of this proof type depend on the data and the seed, and not on the replica.
fn porep<T>(proof_type: RegisteredSealProof, random: &mut StdRng) -> Result<Case>
where
    T: MerkleTreeTrait<Hasher = PoseidonHasher> + 'static,
{
    let config = proof_type.as_v1_config();
    let parameters = public_params::<T>(&config)?;
    let (graph, layers) = (&parameters.graph, parameters.num_layers);
    let (nodes, drg_degree) = (graph.size(), graph.base_graph().degree());
    let data = data_tree(nodes, random);
    let replica_id = generate_replica_id::<PoseidonHasher, _>(
        &PROVER_ID,
        SECTOR_NUMBER,
        &TICKET,
        data.root(),
        &config.porep_id,
    );
    let mut statement = PublicInputs { replica_id, seed: Some(SEED), tau: None, k: None };
    let challenges: Vec<_> = (0..usize::from(config.partitions))
        .map(|k| statement.challenges(&parameters.challenges, nodes, Some(k)))
        .collect();

    let (mut parents, mut columns) = (BTreeMap::new(), BTreeMap::new());
    for &node in challenges.iter().flatten() {
        let mut of_node = vec![0; graph.degree()];
        graph.parents(node, &mut of_node)?;
        let of_node: Vec<_> = of_node.into_iter().map(|parent| parent as usize).collect();
        for &each in of_node.iter().chain([&node]) {
            columns.insert(each, (0..layers).map(|_| PoseidonDomain::random(random)).collect());
        }
        parents.insert(node, of_node);
    }
    let hashed_parents = |columns: &BTreeMap<usize, Vec<PoseidonDomain>>, node, layer: usize| {
        let (beside, below) = parents[&node].split_at(drg_degree);
        let mut labels: Vec<_> = beside.iter().map(|parent| columns[parent][layer]).collect();
        labels.extend(below.iter().filter_map(|parent| columns[parent][..layer].last()));
        labels.into_iter().cycle().take(TOTAL_PARENTS).collect::<Vec<_>>()
    };
    // In sealing's order, since one challenged node may be a parent of another.
    for layer in 0..layers {
        for &node in parents.keys() {
            let mut message = replica_id.into_bytes();
            message.extend((layer as u32 + 1).to_be_bytes());
            message.extend((node as u64).to_be_bytes());
            message.resize(64, 0);
            message
                .extend(hashed_parents(&columns, node, layer).iter().flat_map(Domain::into_bytes));
            let label = Scalar::from(Sha256Function::hash(&message)).into();
            columns.entry(node).and_modify(|column| column[layer] = label);
        }
    }

    let column = |node: usize| Column::<PoseidonHasher>::new(node as u32, columns[&node].clone());
    let hashes = columns.keys().map(|&node| Ok((node, column(node)?.hash().into())));
    let tree_c = replica_tree(nodes, hashes.collect::<Result<_>>()?);
    let encoded = |node: usize| plus(columns[&node][layers - 1], data.node(0, node).into());
    let tree_r = replica_tree(nodes, parents.keys().map(|&node| (node, encoded(node))).collect());
    let open =
        |&node: &usize| ColumnProof::new(node as u32, columns[&node].clone(), tree_c.open(node));
    let prove = |&node: &usize| Proof::<T, Sha256Hasher> {
        comm_d_proofs: data.open(node),
        comm_r_last_proof: tree_r.open(node),
        replica_column_proofs: ReplicaColumnProof {
            c_x: open(&node),
            drg_parents: parents[&node][..drg_degree].iter().map(open).collect(),
            exp_parents: parents[&node][drg_degree..].iter().map(open).collect(),
        },
        labeling_proofs: (0..layers)
            .map(|i| {
                LabelingProof::new(i as u32 + 1, node as u64, hashed_parents(&columns, node, i))
            })
            .collect(),
        encoding_proof: EncodingProof::new(
            layers as u32,
            node as u64,
            hashed_parents(&columns, node, layers - 1),
        ),
    };
    let proofs: Vec<Vec<_>> = challenges.iter().map(|of| of.iter().map(prove).collect()).collect();

    let comm_r = PoseidonFunction::hash2(&tree_c.root(), &tree_r.root());
    statement.tau = Some(Tau { comm_d: data.root(), comm_r });
    let valid = StackedDrg::verify_all_partitions(&parameters, &statement, &proofs)?;
    ensure!(valid, "Filecoin rejects the vanilla proof");
    let output = SealCommitPhase1Output {
        registered_proof: proof_type,
        vanilla_proofs: tagged(config.sector_size.into(), Box::new(proofs)),
        comm_r: comm_r.into(),
        comm_d: data.root().into(),
        replica_id,
        seed: SEED,
        ticket: TICKET,
    };
    Case::porep(&output, SECTOR_NUMBER)
}

fn tagged(size: u64, proofs: Box<dyn Any>) -> VanillaSealProof {
    fn typed<T: 'static>(proofs: Box<dyn Any>) -> T {
        *proofs.downcast().expect("the tree is that of the sector size")
    }
    match SECTOR_SIZES.iter().position(|&each| each == size) {
        Some(0) => VanillaSealProof::StackedDrg2KiBV1(typed(proofs)),
        Some(1) => VanillaSealProof::StackedDrg8MiBV1(typed(proofs)),
        Some(2) => VanillaSealProof::StackedDrg512MiBV1(typed(proofs)),
        Some(3) => VanillaSealProof::StackedDrg32GiBV1(typed(proofs)),
        _ => VanillaSealProof::StackedDrg64GiBV1(typed(proofs)),
    }
}

/// Where the data is zero the new replica equals the old, so it stays sparse.
fn snap_deals<T>(proof_type: RegisteredUpdateProof, random: &mut StdRng) -> Result<Case>
where
    T: MerkleTreeTrait<Hasher = PoseidonHasher> + 'static,
{
    let config = SectorUpdateConfig::from_porep_config(&proof_type.as_v1_config());
    let parameters = update::PublicParams::from_sector_size(config.sector_size.into());
    let (nodes, comm_c) = (config.nodes_count, PoseidonDomain::random(random));
    let (mut leaves, deals) = (scattered(nodes, random), scattered(nodes, random));
    let old = replica_tree(nodes, leaves.clone());
    let data = SparseTree::<Sha256Hasher>::new(nodes, 2, deals.clone(), Scalar::ZERO.into());
    let comm_r_old = PoseidonFunction::hash2(&comm_c, &old.root());
    let phi = update::phi(&data.root(), &comm_r_old);
    for (node, value) in deals {
        let rho = update::rho(&phi, (node >> (parameters.challenge_bit_len - config.h)) as u32);
        leaves.insert(node, plus(old.node(0, node), Scalar::from(value) * rho));
    }
    let new = replica_tree(nodes, leaves);
    let comm_r_new = PoseidonFunction::hash2(&comm_c, &new.root());

    let apex = parameters.apex_leaf_count;
    let height = (nodes / parameters.partition_count / apex).ilog2() as usize;
    let partitions: Vec<_> = (0..parameters.partition_count)
        .map(|k| update::PartitionProof::<T> {
            comm_c,
            apex_leafs: (0..apex).map(|i| data.node(height, k * apex + i)).collect(),
            challenge_proofs: update::Challenges::new(nodes, comm_r_new, k)
                .map(|node| update::ChallengeProof {
                    proof_r_old: old.open(node as usize),
                    proof_d_new: data.open(node as usize),
                    proof_r_new: new.open(node as usize),
                })
                .collect(),
        })
        .collect();
    let [old, new, data] = [comm_r_old.into(), comm_r_new.into(), data.root().into()];
    let valid = filecoin_proofs::verify_partition_proofs(config, &partitions, old, new, data)?;
    ensure!(valid, "Filecoin rejects the vanilla proof");
    let bytes = partitions.iter().map(|each| bincode::serialize(each).map(Bytes));
    Ok(Case::update(proof_type, bytes.collect::<Result<_, _>>()?, [old, new, data]))
}

/// A full partition, of sectors that share one replica.
fn post<T>(proof_type: RegisteredPoStProof, random: &mut StdRng) -> Result<Case>
where
    T: MerkleTreeTrait<Hasher = PoseidonHasher>,
{
    let nodes = u64::from(proof_type.sector_size()) as usize / NODE_SIZE;
    let tree = replica_tree(nodes, scattered(nodes, random));
    let (comm_c, comm_r_last) = (PoseidonDomain::random(random), tree.root());
    let comm_r = PoseidonFunction::hash2(&comm_c, &comm_r_last);
    let ids: Vec<_> = (1..=proof_type.sector_count() as u64).map(Into::into).collect();
    let mut proofs = Vec::new();
    for (sector_id, challenges) in
        generate_fallback_sector_challenges(proof_type, &RANDOMNESS, &ids, PROVER_ID)?
    {
        let inclusion_proofs = challenges.iter().map(|&node| tree.open(node as usize)).collect();
        let sectors = vec![SectorProof { inclusion_proofs, comm_c, comm_r_last }];
        let vanilla_proof = VanillaProof::<T> { sectors };
        let proof = FallbackPoStSectorProof::<T> { sector_id, comm_r, vanilla_proof };
        proofs.push(Bytes(bincode::serialize(&proof)?));
    }
    Ok(Case::post(proof_type, proofs, 0))
}
