//! Asks filecoin-proofs-api, which reads only the `.vk`, whether it accepts a proof.

use std::collections::BTreeMap;

use anyhow::Result;
use filecoin_proofs_api::post::{verify_window_post, verify_winning_post};
use filecoin_proofs_api::seal::verify_seal;
use filecoin_proofs_api::update::verify_empty_sector_update_proof;
use filecoin_proofs_api::{Commitment, PublicReplicaInfo, SectorId};
use serde::Deserialize;

use crate::case::{Case, Kind, PROVER_ID, RANDOMNESS, SEED, TICKET};

#[derive(Deserialize)]
struct Sealed {
    comm_r: Commitment,
    comm_d: Commitment,
}

/// A WindowPoSt has a case for each partition, and their proofs one after another.
pub fn accepts(cases: &[Case], proof: &[u8]) -> Result<bool> {
    let case = &cases[0];
    match case.kind {
        Kind::Porep => {
            let (Sealed { comm_r, comm_d }, sector) =
                (case.c1_output()?, case.sector_number.into());
            verify_seal(case.proof_type()?, comm_r, comm_d, PROVER_ID, sector, TICKET, SEED, proof)
        }
        Kind::SnapDeals => {
            let [old, new, data] = case.commitments()?;
            verify_empty_sector_update_proof(case.proof_type()?, proof, old, new, data)
        }
        Kind::WindowPost => {
            let proofs = [(case.proof_type()?, proof)];
            verify_window_post(&RANDOMNESS, &proofs, &replicas(cases)?, PROVER_ID)
        }
        Kind::WinningPost => verify_winning_post(&RANDOMNESS, proof, &replicas(cases)?, PROVER_ID),
    }
}

fn replicas(cases: &[Case]) -> Result<BTreeMap<SectorId, PublicReplicaInfo>> {
    let mut replicas = BTreeMap::new();
    for case in cases {
        for sector in &case.vanilla_proofs {
            let (id, comm_r): (SectorId, Commitment) = bincode::deserialize(&sector.0)?;
            replicas.insert(id, PublicReplicaInfo::new(case.proof_type()?, comm_r));
        }
    }
    Ok(replicas)
}
