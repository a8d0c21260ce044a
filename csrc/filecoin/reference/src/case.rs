//! A case is one request of Curio's, saved in protobuf's JSON form.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use base64::prelude::{Engine, BASE64_STANDARD};
use filecoin_proofs_api::seal::SealCommitPhase1Output;
use filecoin_proofs_api::{Commitment, PoStType, RegisteredPoStProof, RegisteredUpdateProof};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Every case is of this miner. `PROVER_ID` is the same number in LEB128.
const MINER: u64 = 1000;
pub const PROVER_ID: [u8; 32] = {
    let mut id = [0; 32];
    (id[0], id[1]) = (0xe8, 0x07);
    id
};
pub const TICKET: [u8; 32] = [7; 32];
pub const SEED: [u8; 32] = [11; 32];
pub const RANDOMNESS: [u8; 32] = [13; 32];

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Kind {
    #[default]
    Porep,
    SnapDeals,
    WindowPost,
    WinningPost,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Bytes(pub Vec<u8>);

impl From<Bytes> for String {
    fn from(bytes: Bytes) -> Self {
        BASE64_STANDARD.encode(bytes.0)
    }
}

impl TryFrom<String> for Bytes {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        BASE64_STANDARD.decode(text).map(Self)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Envelope {
    sector_num: u64,
    phase1_out: Bytes,
    sector_size: u64,
}

/// The old `comm_r`, the new one, and the new `comm_d`.
pub type Commitments = [Commitment; 3];

#[derive(Default, Serialize, Deserialize)]
pub struct Case {
    pub kind: Kind,
    pub sector_size: u64,
    registered_proof: u32,
    vanilla_proof: Bytes,
    pub vanilla_proofs: Vec<Bytes>,
    pub sector_number: u64,
    miner_id: u64,
    randomness: Bytes,
    pub partition_index: usize,
    comm_r_old: Bytes,
    comm_r_new: Bytes,
    comm_d_new: Bytes,
}

/// Filecoin's enums list their proof types in the order of the numbers on the chain.
pub fn numbered<T: DeserializeOwned>(number: u32) -> Result<T> {
    Ok(bincode::deserialize(&number.to_le_bytes())?)
}

impl Case {
    pub fn porep(output: &SealCommitPhase1Output, sector_number: u64) -> Result<Self> {
        let sector_size = output.registered_proof.sector_size().into();
        let phase1_out = Bytes(serde_json::to_vec(output)?);
        let envelope = Envelope { sector_num: sector_number, phase1_out, sector_size };
        Ok(Self {
            sector_size,
            registered_proof: output.registered_proof as u32,
            vanilla_proof: Bytes(serde_json::to_vec(&envelope)?),
            sector_number,
            miner_id: MINER,
            ..Self::default()
        })
    }

    pub fn update(proof: RegisteredUpdateProof, partitions: Vec<Bytes>, of: Commitments) -> Self {
        let [comm_r_old, comm_r_new, comm_d_new] = of.map(|each| Bytes(each.into()));
        Self {
            kind: Kind::SnapDeals,
            sector_size: proof.sector_size().into(),
            registered_proof: proof as u32,
            vanilla_proofs: partitions,
            miner_id: MINER,
            comm_r_old,
            comm_r_new,
            comm_d_new,
            ..Self::default()
        }
    }

    pub fn post(proof: RegisteredPoStProof, sectors: Vec<Bytes>, partition_index: usize) -> Self {
        Self {
            kind: match proof.typ() {
                PoStType::Window => Kind::WindowPost,
                PoStType::Winning => Kind::WinningPost,
            },
            sector_size: proof.sector_size().into(),
            registered_proof: proof as u32,
            vanilla_proofs: sectors,
            miner_id: MINER,
            randomness: Bytes(RANDOMNESS.into()),
            partition_index,
            ..Self::default()
        }
    }

    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Ok(serde_json::from_slice(&fs::read(path).with_context(|| path.display().to_string())?)?)
    }

    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        Ok(fs::write(path, serde_json::to_vec(self)?)?)
    }

    pub fn proof_type<T: DeserializeOwned>(&self) -> Result<T> {
        numbered(self.registered_proof)
    }

    /// As the API's type, or as any other that names some of its fields.
    pub fn c1_output<T: DeserializeOwned>(&self) -> Result<T> {
        let envelope: Envelope = serde_json::from_slice(&self.vanilla_proof.0)?;
        Ok(serde_json::from_slice(&envelope.phase1_out.0)?)
    }

    pub fn commitments(&self) -> Result<Commitments> {
        let fixed = |bytes: &Bytes| bytes.0.as_slice().try_into();
        Ok([fixed(&self.comm_r_old)?, fixed(&self.comm_r_new)?, fixed(&self.comm_d_new)?])
    }
}
