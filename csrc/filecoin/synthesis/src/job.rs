//! What the four kinds of proof have in common.

use serde::de::DeserializeOwned;

use crate::error::{Error, Result, Status};
use crate::recorder::Recording;
use crate::wires::Wires;

/// The fields of Curio's request that say what to prove.
pub struct Request<'a> {
    pub registered_proof: u64,
    /// 0: not given.
    pub miner_id: u64,
    pub partition_index: u32,
    pub vanilla_proofs: Vec<&'a [u8]>,
    pub randomness: &'a [u8],
    pub comm_r_old: &'a [u8],
    pub comm_r_new: &'a [u8],
    pub comm_d_new: &'a [u8],
}

impl Request<'_> {
    /// Filecoin's enums list their proof types in the order of the numbers on the chain.
    pub fn proof_type<T: DeserializeOwned>(&self) -> Result<T> {
        let number = self.registered_proof;
        u32::try_from(number)
            .ok()
            .and_then(|variant| bincode::deserialize(&variant.to_le_bytes()).ok())
            .ok_or_else(|| Error::new(Status::Malformed, format!("{number} is no such proof type")))
    }
}

/// A vanilla proof that has the shape of its circuit.
pub trait Job: Send + Sync {
    fn sector_size(&self) -> u64;

    fn partitions(&self) -> usize;

    /// What Filecoin names the circuit's parameter files after.
    fn circuit_id(&self) -> Result<String>;

    fn record(&self) -> Result<Recording>;

    /// A partition's wires, less the constant one. The vanilla proof's hashes are checked on the
    /// way, and its positions against the challenges that a verifier will derive.
    fn wires(&self, partition: usize) -> Result<Vec<Wires>>;

    /// The last run of wires is repeated until there are this many.
    fn padded_runs(&self) -> usize {
        0
    }
}

/// Calls a generic function for the tree of a sector size. Filecoin's own macro would also compile
/// it for the sizes that no proof type has.
macro_rules! for_sector_size {
    ($size:expr, $function:ident($($argument:expr),*)) => {
        match $size {
            filecoin_proofs::SECTOR_SIZE_32_GIB => {
                $function::<filecoin_proofs::SectorShape32GiB>($($argument),*)
            }
            filecoin_proofs::SECTOR_SIZE_64_GIB => {
                $function::<filecoin_proofs::SectorShape64GiB>($($argument),*)
            }
            _ => $function::<filecoin_proofs::SectorShapeBase>($($argument),*),
        }
    };
}
pub(crate) use for_sector_size;
