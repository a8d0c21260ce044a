//! Seals and updates real 2 KiB sectors through filecoin-proofs-api, and saves their cases.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::Result;
use filecoin_proofs_api::RegisteredPoStProof::{
    self, StackedDrgWindow2KiBV1, StackedDrgWindow2KiBV1_2, StackedDrgWinning2KiBV1,
};
use filecoin_proofs_api::RegisteredSealProof::{
    self, StackedDrg2KiBV1_1, StackedDrg2KiBV1_1_Feat_SyntheticPoRep,
};
use filecoin_proofs_api::{post, seal, update};
use filecoin_proofs_api::{
    PieceInfo, PrivateReplicaInfo, RegisteredUpdateProof, SectorId, UnpaddedBytesAmount,
};
use rand::{rngs::StdRng, Rng, SeedableRng};

use crate::case::{Bytes, Case, PROVER_ID, RANDOMNESS, SEED, TICKET};

const SECTOR_BYTES: usize = 2048;
const UNPADDED_BYTES: usize = 2032;

/// The files of one replica, with random data staged.
struct Files {
    cache: PathBuf,
    staged: PathBuf,
    replica: PathBuf,
    pieces: [PieceInfo; 1],
}

impl Files {
    fn new(out: &Path, number: u64) -> Result<Self> {
        let cache = out.join(format!("sector-{number}"));
        fs::create_dir_all(&cache)?;
        let (staged, replica) = (cache.join("staged"), cache.join("replica"));
        fs::write(&replica, [0; SECTOR_BYTES])?;
        let mut data = [0; UNPADDED_BYTES];
        StdRng::seed_from_u64(number).fill(&mut data[..]);
        let (target, size) = (File::create(&staged)?, UnpaddedBytesAmount(UNPADDED_BYTES as u64));
        let (piece, _) = seal::write_and_preprocess(StackedDrg2KiBV1_1, &data[..], target, size)?;
        Ok(Self { cache, staged, replica, pieces: [piece] })
    }
}

struct Sector {
    id: SectorId,
    files: Files,
    c1: seal::SealCommitPhase1Output,
}

fn seal(out: &Path, proof: RegisteredSealProof, number: u64) -> Result<Sector> {
    let (id, files) = (number.into(), Files::new(out, number)?);
    let Files { cache, staged, replica, pieces } = &files;
    let labels =
        seal::seal_pre_commit_phase1(proof, cache, staged, replica, PROVER_ID, id, TICKET, pieces)?;
    let trees = seal::seal_pre_commit_phase2(labels, cache, replica)?;
    if proof == StackedDrg2KiBV1_1_Feat_SyntheticPoRep {
        seal::generate_synth_proofs(cache, replica, PROVER_ID, id, TICKET, trees.clone(), pieces)?;
    }
    let c1 = seal::seal_commit_phase1(cache, replica, PROVER_ID, id, TICKET, SEED, trees, pieces)?;
    Ok(Sector { id, files, c1 })
}

fn updated(sector: &Sector, new: &Files) -> Result<Case> {
    let (proof, old) = (RegisteredUpdateProof::StackedDrg2KiBV1, &sector.files);
    let encoded = update::empty_sector_update_encode_into(
        proof,
        &new.replica,
        &new.cache,
        &old.replica,
        &old.cache,
        &new.staged,
        &new.pieces,
    )?;
    let commitments = [sector.c1.comm_r, encoded.comm_r_new, encoded.comm_d_new];
    let partitions = update::generate_partition_proofs(
        proof,
        commitments[0],
        commitments[1],
        commitments[2],
        &old.replica,
        &old.cache,
        &new.replica,
        &new.cache,
    )?;
    Ok(Case::update(proof, partitions.into_iter().map(|each| Bytes(each.0)).collect(), commitments))
}

/// A case for each partition.
fn challenged(proof: RegisteredPoStProof, sectors: &[Sector]) -> Result<Vec<Case>> {
    let ids: Vec<_> = sectors.iter().map(|sector| sector.id).collect();
    let nodes = post::generate_fallback_sector_challenges(proof, &RANDOMNESS, &ids, PROVER_ID)?;
    let mut proofs = Vec::new();
    for Sector { id, files, c1 } in sectors {
        let (cache, replica) = (files.cache.clone(), files.replica.clone());
        let replica = PrivateReplicaInfo::new(proof, c1.comm_r, cache, replica);
        proofs.push(Bytes(post::generate_single_vanilla_proof(proof, *id, &replica, &nodes[id])?));
    }
    let partitions = proofs.chunks(proof.sector_count()).enumerate();
    Ok(partitions.map(|(index, sectors)| Case::post(proof, sectors.into(), index)).collect())
}

pub fn write_cases(out: &Path) -> Result<()> {
    let path = |name: &str| out.join(format!("{name}.json"));
    // Three sectors leave WindowPoSt's second partition short.
    let sectors = [
        seal(out, StackedDrg2KiBV1_1, 1)?,
        seal(out, StackedDrg2KiBV1_1_Feat_SyntheticPoRep, 2)?,
        seal(out, StackedDrg2KiBV1_1, 3)?,
    ];
    for (name, sector) in ["porep", "synthetic-porep"].iter().zip(&sectors) {
        Case::porep(&sector.c1, sector.id.into())?.write(path(name))?;
    }
    updated(&sectors[0], &Files::new(out, 4)?)?.write(path("snap-deals"))?;
    challenged(StackedDrgWinning2KiBV1, &sectors[..1])?[0].write(path("winning-post"))?;
    for (name, proof) in
        [("window-post", StackedDrgWindow2KiBV1_2), ("old-window-post", StackedDrgWindow2KiBV1)]
    {
        for case in challenged(proof, &sectors)? {
            case.write(path(&format!("{name}-{}", case.partition_index)))?;
        }
    }
    Ok(())
}
