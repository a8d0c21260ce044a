//! PoRep: from the output of a sector's first commit phase (C1) to the wires of its partitions.

use std::borrow::Cow;
use std::collections::BTreeMap;

use base64::prelude::{Engine, BASE64_STANDARD};
use blstrs::Scalar;
use filecoin_hashers::poseidon::{PoseidonDomain, PoseidonHasher};
use filecoin_hashers::sha256::{Sha256Domain, Sha256Hasher};
use filecoin_proofs::parameters::setup_params;
use filecoin_proofs_api::{ApiFeature, MerkleTreeTrait, RegisteredSealProof};
use rayon::prelude::*;
use serde::Deserialize;
use storage_proofs_core::{compound_proof::CompoundProof, drgraph::Graph, proof::ProofScheme};
use storage_proofs_porep::stacked::{
    generate_replica_id, Challenges, PublicInputs, SetupParams, StackedBucketGraph,
    StackedCompound, StackedDrg, Tau, TOTAL_PARENTS,
};

use crate::error::{require, require_count, Error, Result, Status, Within};
use crate::gadgets::merkle::public_path;
use crate::gadgets::poseidon;
use crate::gadgets::sha256::{self, Word};
use crate::job::{for_sector_size, Job, Request};
use crate::recorder::{record_repeated, Recording};
use crate::vanilla::{nodes, Node, Opening, Tree};
use crate::wires::Wires;

/// How Curio and lotus-bench wrap a C1 output.
#[derive(Deserialize)]
#[serde(expecting = "a C1 output")]
struct Envelope<'a> {
    #[serde(rename = "SectorNum")]
    sector_number: Option<u64>,
    #[serde(rename = "Phase1Out", borrow)]
    output: Option<Cow<'a, str>>,
}

#[derive(Deserialize)]
#[serde(expecting = "a C1 output")]
struct Output {
    registered_proof: RegisteredSealProof,
    /// One entry, named after the sector size.
    vanilla_proofs: BTreeMap<String, Vec<Vec<ChallengeProof>>>,
    comm_r: Node,
    comm_d: Node,
    replica_id: Node,
    seed: [u8; 32],
    ticket: [u8; 32],
}

/// The labels that a C1 output also lists are left unread: they follow from the columns.
#[derive(Deserialize)]
struct ChallengeProof {
    #[serde(rename = "comm_d_proofs")]
    data: Opening,
    #[serde(rename = "comm_r_last_proof")]
    replica: Opening,
    #[serde(rename = "replica_column_proofs")]
    columns: Columns,
}

#[derive(Deserialize)]
struct Columns {
    #[serde(rename = "c_x")]
    own: ColumnProof,
    drg_parents: Vec<ColumnProof>,
    exp_parents: Vec<ColumnProof>,
}

#[derive(Deserialize)]
struct ColumnProof {
    column: Column,
    inclusion_proof: Opening,
}

#[derive(Deserialize)]
struct Column {
    #[serde(deserialize_with = "nodes")]
    rows: Vec<Scalar>,
}

impl Columns {
    fn parents(&self) -> impl Iterator<Item = &ColumnProof> {
        self.drg_parents.iter().chain(&self.exp_parents)
    }
}

pub struct PoRep {
    proof_type: RegisteredSealProof,
    setup: SetupParams,
    replica_id: Scalar,
    comm_d: Scalar,
    comm_r: Scalar,
    partitions: Vec<Vec<ChallengeProof>>,
}

fn from_json<'a, T: Deserialize<'a>>(text: &'a [u8]) -> Result<T> {
    serde_json::from_slice(text).map_err(|error| {
        Error::new(Status::Malformed, format!("it cannot be read as a C1 output's JSON: {error}"))
    })
}

impl PoRep {
    pub fn read(request: &Request) -> Result<Self> {
        require_count("C1 outputs", &request.vanilla_proofs, 1)?;
        let envelope: Envelope = from_json(request.vanilla_proofs[0])?;
        let output: Output = match envelope.output {
            None => from_json(request.vanilla_proofs[0])?,
            Some(text) => BASE64_STANDARD
                .decode(&*text)
                .map_err(|error| Error::new(Status::Malformed, format!("not base64: {error}")))
                .and_then(|json| from_json(&json))
                .within(|| "Phase1Out".into())?,
        };

        let proof_type = output.registered_proof;
        let config = proof_type.as_v1_config();
        require!(
            Malformed,
            !config.feature_enabled(ApiFeature::NonInteractivePoRep),
            "non-interactive PoRep ends with an aggregation, which this prover does not make"
        );
        if let (Some(sector), miner @ 1..) = (envelope.sector_number, request.miner_id) {
            let id = generate_replica_id::<PoseidonHasher, _>(
                &prover_id(miner),
                sector,
                &output.ticket,
                output.comm_d.0.to_bytes_le(),
                &config.porep_id,
            );
            let matches = id == output.replica_id.0.into();
            require!(Rejected, matches, "it was not sealed as sector {sector} of miner {miner}");
        }
        let porep = Self {
            proof_type,
            setup: setup_params(&config)?,
            replica_id: output.replica_id.0,
            comm_d: output.comm_d.0,
            comm_r: output.comm_r.0,
            partitions: output.vanilla_proofs.into_values().flatten().collect(),
        };
        porep.check_openings(output.seed)?;
        Ok(porep)
    }

    /// Whether each path has its tree's shape, and opens the node that a verifier will ask for.
    fn check_openings(&self, seed: [u8; 32]) -> Result<()> {
        let SetupParams { nodes, degree, expansion_degree, porep_id, api_version, .. } = self.setup;
        let graph = StackedBucketGraph::<PoseidonHasher>::new_stacked(
            nodes,
            degree,
            expansion_degree,
            porep_id,
            api_version,
        )?;
        let statement = PublicInputs::<PoseidonDomain, Sha256Domain> {
            replica_id: self.replica_id.into(),
            seed: Some(seed),
            tau: Some(Tau { comm_d: self.comm_d.into(), comm_r: self.comm_r.into() }),
            k: None,
        };
        let check = |proof: &ChallengeProof, challenge: usize| -> Result<()> {
            let (leaves, node, columns) = (nodes as u64, challenge as u64, &proof.columns);
            proof.data.check(Tree::Data, leaves, node)?;
            proof.replica.check(Tree::Replica, leaves, node)?;
            columns.own.inclusion_proof.check(Tree::Replica, leaves, node)?;
            require_count("DRG parents", &columns.drg_parents, degree)?;
            require_count("expander parents", &columns.exp_parents, expansion_degree)?;
            let mut parents = vec![0; graph.degree()];
            graph.parents(challenge, &mut parents)?;
            for (proof, parent) in columns.parents().zip(parents) {
                require_count("layers", &proof.column.rows, self.setup.num_layers)?;
                proof.inclusion_proof.check(Tree::Replica, leaves, parent.into())?;
            }
            Ok(())
        };

        require_count("partitions", &self.partitions, self.proof_type.partitions().into())?;
        for (k, proofs) in self.partitions.iter().enumerate() {
            let challenges = statement.challenges(&self.setup.challenges, nodes, Some(k));
            require_count("challenges", proofs, challenges.len())
                .within(|| format!("partition {k}"))?;
            for (i, (proof, challenge)) in proofs.iter().zip(challenges).enumerate() {
                check(proof, challenge).within(|| format!("partition {k}, challenge {i}"))?;
            }
        }
        Ok(())
    }

    fn challenge_wires(
        &self,
        proof: &ChallengeProof,
        replica_id: &[Word; 8],
        comm_c: Scalar,
        comm_r_last: Scalar,
    ) -> Result<Wires> {
        let (mut run, columns) = (Wires::default(), &proof.columns);
        let wires = &mut run;
        let data = wires.value(proof.data.leaf);
        let root = public_path(wires, Tree::Data, data, &proof.data);
        require!(Rejected, root == self.comm_d, "the data's path does not lead to comm_d");
        for (i, parent) in columns.parents().enumerate() {
            wires.all(&parent.column.rows);
            let hash = poseidon::hash(wires, &parent.column.rows);
            let root = public_path(wires, Tree::Replica, hash, &parent.inclusion_proof);
            require!(Rejected, root == comm_c, "the column of parent {i} does not lead to comm_c");
        }

        let node = proof.data.position();
        wires.bits(node, 64);
        wires.input(node.into());
        let labels: Vec<Scalar> = (0..self.setup.num_layers)
            .map(|layer| label(wires, replica_id, layer, node, columns))
            .collect();

        let encoded = wires.value(labels[labels.len() - 1] + data);
        let root = public_path(wires, Tree::Replica, encoded, &proof.replica);
        require!(Rejected, root == comm_r_last, "the encoded node does not lead to comm_r_last");
        let hash = poseidon::hash(wires, &labels);
        let root = public_path(wires, Tree::Replica, hash, &columns.own.inclusion_proof);
        require!(Rejected, root == comm_c, "the node's labels do not lead to comm_c");
        Ok(run)
    }
}

/// The hash of the replica, the layer and the node, then of the parents' labels over and over.
/// Expander parents are in the layer before, so the first layer, 0 here, has none.
fn label(
    wires: &mut Wires,
    replica_id: &[Word; 8],
    layer: usize,
    node: u64,
    columns: &Columns,
) -> Scalar {
    let beside = columns.drg_parents.iter().map(|parent| parent.column.rows[layer]);
    let below = columns.exp_parents.iter().filter_map(|parent| parent.column.rows[..layer].last());
    let parents: Vec<_> =
        beside.chain(below.copied()).map(|value| sha256::unpack(wires, value)).collect();
    let mut message = replica_id.to_vec();
    message.push(Word::constant(layer as u32 + 1));
    message.extend([(node >> 32) as u32, node as u32].map(Word::wired));
    message.resize(16, Word::constant(0));
    message.extend(parents.iter().cycle().take(TOTAL_PARENTS).flatten());
    sha256::hash(wires, message)
}

/// The miner's number in LEB128, padded with zeros.
fn prover_id(miner: u64) -> [u8; 32] {
    std::array::from_fn(|i| match miner.checked_shr(7 * i as u32).unwrap_or(0) {
        last @ ..0x80 => last as u8,
        more => more as u8 | 0x80,
    })
}

impl Job for PoRep {
    fn sector_size(&self) -> u64 {
        self.proof_type.sector_size().into()
    }

    fn partitions(&self) -> usize {
        self.partitions.len()
    }

    fn circuit_id(&self) -> Result<String> {
        Ok(self.proof_type.circuit_identifier()?)
    }

    fn record(&self) -> Result<Recording> {
        fn record<T: MerkleTreeTrait + 'static>(setup: &SetupParams) -> Result<Recording> {
            let one = SetupParams { challenges: Challenges::new_interactive(1), ..setup.clone() };
            let parameters = StackedDrg::<T, Sha256Hasher>::setup(&one)?;
            let circuit = StackedCompound::<T, Sha256Hasher>::blank_circuit(&parameters);
            let count = setup.challenges.num_challenges_per_partition();
            record_repeated(circuit, |i| format!("challenge_{i}"), count)
        }
        for_sector_size!(self.sector_size(), record(&self.setup))
    }

    fn wires(&self, partition: usize) -> Result<Vec<Wires>> {
        let proofs = &self.partitions[partition];
        let comm_c = proofs[0].columns.own.inclusion_proof.root;
        let comm_r_last = proofs[0].replica.root;
        let mut header = Wires::default();
        header.public(self.replica_id);
        let replica_id = sha256::unpack(&mut header, self.replica_id);
        header.public(self.comm_d);
        header.public(self.comm_r);
        header.all(&[comm_r_last, comm_c]);
        let comm_r = poseidon::hash(&mut header, &[comm_c, comm_r_last]);
        require!(Rejected, comm_r == self.comm_r, "comm_c and comm_r_last do not hash to comm_r");

        let challenges = proofs.par_iter().enumerate().map(|(i, proof)| {
            self.challenge_wires(proof, &replica_id, comm_c, comm_r_last)
                .within(|| format!("partition {partition}, challenge {i}"))
        });
        rayon::iter::once(Ok(header)).chain(challenges).collect()
    }
}
