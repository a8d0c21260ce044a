//! WindowPoSt and WinningPoSt: from the sectors' vanilla proofs to the wires of one partition.
//!
//! Both use one circuit, a block for each sector. WinningPoSt makes a block of each challenge.

use blstrs::Scalar;
use filecoin_hashers::poseidon::PoseidonDomain;
use filecoin_proofs::parameters::{window_post_public_params, winning_post_public_params};
use filecoin_proofs::SectorShapeBase;
use filecoin_proofs_api::{MerkleTreeTrait, PoStType, RegisteredPoStProof, NODE_SIZE};
use rayon::prelude::*;
use serde::Deserialize;
use storage_proofs_core::compound_proof::CompoundProof;
use storage_proofs_post::fallback::{
    generate_leaf_challenge, get_challenge_index, FallbackPoStCompound, PublicParams,
};

use crate::error::{require, require_count, Result, Within};
use crate::gadgets::{merkle::public_path, poseidon};
use crate::job::{for_sector_size, Job, Request};
use crate::recorder::{record_repeated, Recording};
use crate::vanilla::{element, from_bincode, Node, Opening, Tree};
use crate::wires::Wires;

/// No level of a path allocates more, so that 4 GB of values are never moved to grow.
const WIRES_A_LEVEL: usize = 540;

#[derive(Deserialize)]
struct Sector {
    id: u64,
    comm_r: Node,
    /// Always one.
    proofs: Vec<SectorProof>,
}

#[derive(Deserialize)]
struct SectorProof {
    openings: Vec<Opening>,
    comm_c: Node,
    comm_r_last: Node,
}

pub struct Post {
    proof_type: RegisteredPoStProof,
    parameters: PublicParams,
    sectors: Vec<Sector>,
}

impl Post {
    pub fn read(request: &Request, kind: PoStType) -> Result<Self> {
        let proof_type: RegisteredPoStProof = request.proof_type()?;
        let config = proof_type.as_v1_config();
        require!(Malformed, config.typ == kind, "{proof_type:?} is not a {kind:?}PoSt type");
        let (parameters, partition) = match kind {
            PoStType::Winning => (winning_post_public_params::<SectorShapeBase>(&config)?, 0),
            PoStType::Window => (
                window_post_public_params::<SectorShapeBase>(&config)?,
                request.partition_index as usize,
            ),
        };
        let (count, most) = (request.vanilla_proofs.len(), config.sector_count);
        let fits = (1..=most).contains(&count);
        require!(Malformed, fits, "it has {count} sectors, and a partition takes 1 to {most}");
        let randomness = PoseidonDomain::from(element("the randomness", request.randomness)?);

        let read = |place: usize, bytes: &[u8]| -> Result<Sector> {
            let sector: Sector = from_bincode(bytes)?;
            require_count("sector proofs", &sector.proofs, 1)?;
            let (openings, each) = (&sector.proofs[0].openings, parameters.challenge_count);
            require_count("challenges", openings, config.challenge_count)?;
            for (i, opening) in openings.iter().enumerate() {
                let block = partition * parameters.sector_count + place + i / each;
                let index = get_challenge_index(parameters.api_version, block, each, i % each);
                let challenge = generate_leaf_challenge(&parameters, randomness, sector.id, index);
                opening
                    .check(Tree::Replica, parameters.sector_size / NODE_SIZE as u64, challenge)
                    .within(|| format!("sector {}, challenge {i}", sector.id))?;
            }
            Ok(sector)
        };
        let sectors = (request.vanilla_proofs.par_iter().enumerate())
            .map(|(i, bytes)| read(i, bytes).within(|| format!("vanilla proof {i}")))
            .collect::<Result<_>>()?;
        Ok(Self { proof_type, parameters, sectors })
    }
}

fn block_wires(sector: &Sector, openings: &[Opening]) -> Result<Wires> {
    let (comm_c, comm_r_last) = (sector.proofs[0].comm_c.0, sector.proofs[0].comm_r_last.0);
    let mut wires = Wires::dense((openings.len() * openings[0].steps.len() + 1) * WIRES_A_LEVEL);
    wires.all(&[comm_r_last, comm_c]);
    wires.public(sector.comm_r.0);
    let comm_r: Scalar = poseidon::hash(&mut wires, &[comm_c, comm_r_last]);
    require!(Rejected, comm_r == sector.comm_r.0, "comm_c and comm_r_last do not hash to comm_r");
    for opening in openings {
        let leaf = wires.value(opening.leaf);
        let root = public_path(&mut wires, Tree::Replica, leaf, opening);
        let node = opening.position();
        require!(Rejected, root == comm_r_last, "node {node} does not lead to comm_r_last");
    }
    Ok(wires)
}

impl Job for Post {
    fn sector_size(&self) -> u64 {
        self.parameters.sector_size
    }

    fn partitions(&self) -> usize {
        1
    }

    fn circuit_id(&self) -> Result<String> {
        Ok(self.proof_type.circuit_identifier()?)
    }

    fn record(&self) -> Result<Recording> {
        fn record<T: MerkleTreeTrait + 'static>(all: &PublicParams) -> Result<Recording> {
            let one = PublicParams { sector_count: 1, ..*all };
            let circuit = FallbackPoStCompound::<T>::blank_circuit(&one);
            record_repeated(circuit, |i| format!("sector_{i}"), all.sector_count)
        }
        for_sector_size!(self.sector_size(), record(&self.parameters))
    }

    fn wires(&self, _: usize) -> Result<Vec<Wires>> {
        let mut blocks = Vec::new();
        for sector in &self.sectors {
            let openings = sector.proofs[0].openings.chunks(self.parameters.challenge_count);
            blocks.extend(openings.map(|openings| (sector, openings)));
        }
        blocks
            .into_par_iter()
            .map(|(sector, openings)| {
                block_wires(sector, openings).within(|| format!("sector {}", sector.id))
            })
            .collect()
    }

    /// A short partition is filled up with its last sector.
    fn padded_runs(&self) -> usize {
        self.parameters.sector_count
    }
}
