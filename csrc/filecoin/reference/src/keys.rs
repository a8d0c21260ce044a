//! Makes a 2 KiB circuit's `.params` and `.vk` with bellperson's own generator.

use anyhow::{ensure, Result};
use filecoin_proofs::parameters::{
    public_params, window_post_public_params, winning_post_public_params,
};
use filecoin_proofs::{DefaultPieceHasher, SectorShape2KiB as Tree, SECTOR_SIZE_2_KIB};
use filecoin_proofs_api::{RegisteredPoStProof, RegisteredSealProof};
use rand::rngs::OsRng;
use storage_proofs_core::compound_proof::CompoundProof;
use storage_proofs_porep::stacked::StackedCompound;
use storage_proofs_post::fallback::FallbackPoStCompound;
use storage_proofs_update::{EmptySectorUpdateCompound, PublicParams};

use crate::case::{Case, Kind};

pub fn generate(case: &Case) -> Result<()> {
    ensure!(case.sector_size == SECTOR_SIZE_2_KIB, "keys are made for 2 KiB sectors only");
    let random = Some(&mut OsRng);
    let post = || case.proof_type().map(RegisteredPoStProof::as_v1_config);
    // Asking for the verifying key makes both files.
    match case.kind {
        Kind::Porep => {
            let config = case.proof_type::<RegisteredSealProof>()?.as_v1_config();
            let parameters = public_params(&config)?;
            StackedCompound::<Tree, DefaultPieceHasher>::verifying_key(random, &parameters)
        }
        Kind::SnapDeals => {
            let parameters = PublicParams::from_sector_size(case.sector_size);
            EmptySectorUpdateCompound::<Tree>::verifying_key(random, &parameters)
        }
        Kind::WindowPost => {
            let parameters = window_post_public_params::<Tree>(&post()?)?;
            FallbackPoStCompound::<Tree>::verifying_key(random, &parameters)
        }
        Kind::WinningPost => {
            let parameters = winning_post_public_params::<Tree>(&post()?)?;
            FallbackPoStCompound::<Tree>::verifying_key(random, &parameters)
        }
    }?;
    Ok(())
}
