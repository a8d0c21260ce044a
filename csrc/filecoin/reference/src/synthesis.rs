//! Runs the stock circuit on a vanilla proof, and digests what bellperson would hand to a prover.

use anyhow::Result;
use bellperson::{Circuit, ConstraintSystem, Index, LinearCombination, SynthesisError, Variable};
use blstrs::Scalar;
use ff::Field;
use filecoin_hashers::{poseidon::PoseidonHasher, sha256::Sha256Hasher};
use filecoin_proofs::parameters::{
    public_params, window_post_public_params, winning_post_public_params,
};
use filecoin_proofs::{
    single_partition_vanilla_proofs, FallbackPoStSectorProof, SectorUpdateConfig, VanillaSealProof,
};
use filecoin_proofs_api::seal::SealCommitPhase1Output;
use filecoin_proofs_api::{MerkleTreeTrait, RegisteredPoStProof, RegisteredUpdateProof};
use serde_json::{json, Value};
use sha2::{Digest, Sha256};
use storage_proofs_core::compound_proof::CompoundProof;
use storage_proofs_porep::stacked::{self, StackedCompound, Tau};
use storage_proofs_post::fallback::{self, FallbackPoStCompound, PublicSector};
use storage_proofs_update::{self as update, EmptySectorUpdateCompound};

use crate::case::{Case, Kind, PROVER_ID, RANDOMNESS};

/// SHA-256 of the wires and of a and b, as Montgomery scalars, and of each matrix's bitmap, as a
/// byte a wire. Inputs come before auxiliaries.
pub fn digests(case: &Case, partition: usize) -> Result<Value> {
    match case.kind {
        Kind::Porep => for_sector_size!(case.sector_size, porep(case, partition)),
        Kind::SnapDeals => for_sector_size!(case.sector_size, snap_deals(case, partition)),
        Kind::WindowPost | Kind::WinningPost => for_sector_size!(case.sector_size, post(case)),
    }
}

fn porep<T>(case: &Case, k: usize) -> Result<Value>
where
    T: MerkleTreeTrait<Hasher = PoseidonHasher> + 'static,
{
    let c1: SealCommitPhase1Output = case.c1_output()?;
    let parameters = public_params::<T>(&c1.registered_proof.as_v1_config())?;
    let statement = stacked::PublicInputs {
        replica_id: c1.replica_id,
        seed: Some(c1.seed),
        tau: Some(Tau { comm_d: c1.comm_d.into(), comm_r: c1.comm_r.into() }),
        k: None,
    };
    let proofs: Vec<Vec<VanillaSealProof<T>>> = c1.vanilla_proofs.try_into()?;
    type Compound<T> = StackedCompound<T, Sha256Hasher>;
    evaluate(Compound::<T>::circuit(&statement, (), &proofs[k], &parameters, Some(k))?)
}

fn snap_deals<T>(case: &Case, k: usize) -> Result<Value>
where
    T: MerkleTreeTrait<Hasher = PoseidonHasher> + 'static,
{
    let config = case.proof_type::<RegisteredUpdateProof>()?.as_v1_config();
    let parameters = update::PublicParams::from_sector_size(case.sector_size);
    let [old, new, data] = case.commitments()?;
    let statement = update::PublicInputs {
        k,
        comm_r_old: old.into(),
        comm_d_new: data.into(),
        comm_r_new: new.into(),
        h: SectorUpdateConfig::from_porep_config(&config).h,
    };
    let proof = bincode::deserialize(&case.vanilla_proofs[k].0)?;
    evaluate(EmptySectorUpdateCompound::<T>::circuit(&statement, (), &proof, &parameters, Some(k))?)
}

fn post<T: MerkleTreeTrait<Hasher = PoseidonHasher> + 'static>(case: &Case) -> Result<Value> {
    let config = case.proof_type::<RegisteredPoStProof>()?.as_v1_config();
    let parameters = match case.kind {
        Kind::WindowPost => window_post_public_params::<T>(&config)?,
        _ => winning_post_public_params::<T>(&config)?,
    };
    let sectors = case.vanilla_proofs.iter().map(|bytes| bincode::deserialize(&bytes.0));
    let sectors: Vec<FallbackPoStSectorProof<T>> = sectors.collect::<Result<_, _>>()?;
    let statement = fallback::PublicInputs {
        randomness: RANDOMNESS.into(),
        prover_id: PROVER_ID.into(),
        sectors: sectors
            .iter()
            .map(|s| PublicSector { id: s.sector_id, comm_r: s.comm_r })
            .collect(),
        k: Some(case.partition_index),
    };
    let proof = single_partition_vanilla_proofs(&config, &parameters, &statement, &sectors)?;
    let private = Default::default();
    evaluate(FallbackPoStCompound::<T>::circuit(&statement, private, &proof, &parameters, None)?)
}

fn evaluate(circuit: impl Circuit<Scalar>) -> Result<Value> {
    let mut system = Evaluator::default();
    system.alloc_input(|| "one", || Ok(Scalar::ONE))?;
    circuit.synthesize(&mut system)?;
    for input in 0..system.wires[INPUTS].len() {
        system.enforce(|| "closing", |a| a + Variable(Index::Input(input)), |b| b, |c| c);
    }
    Ok(system.digests())
}

const INPUTS: usize = 0;
const AUX: usize = 1;

#[derive(Default)]
struct Evaluator {
    wires: [Vec<Scalar>; 2],
    rows: usize,
    a: Side,
    b: Side,
}

/// The rows' values in one matrix, and which inputs and auxiliaries it uses.
#[derive(Default)]
struct Side {
    values: Sha256,
    used: [Vec<u8>; 2],
}

fn absorb(digest: &mut Sha256, value: Scalar) {
    digest.update(blst::blst_fr::from(value).l.map(u64::to_le_bytes).as_flattened());
}

impl Side {
    fn add(&mut self, wires: &[Vec<Scalar>; 2], row: LinearCombination<Scalar>) {
        let mut sum = Scalar::ZERO;
        for (variable, coefficient) in row.iter() {
            let (kind, index) = match variable.0 {
                Index::Input(index) => (INPUTS, index),
                Index::Aux(index) => (AUX, index),
            };
            sum += wires[kind][index] * coefficient;
            self.used[kind][index] |= u8::from(!coefficient.is_zero_vartime());
        }
        absorb(&mut self.values, sum);
    }
}

impl Evaluator {
    fn allocate(&mut self, kind: usize, value: Scalar) -> usize {
        self.a.used[kind].push(0);
        self.b.used[kind].push(0);
        self.wires[kind].push(value);
        self.wires[kind].len() - 1
    }

    fn digests(self) -> Value {
        let hex = |digest: Sha256| format!("{:x}", digest.finalize());
        let bitmap = |side: &Side| hex(Sha256::new_with_prefix(side.used.concat()));
        let mut wires = Sha256::new();
        self.wires.iter().flatten().for_each(|&value| absorb(&mut wires, value));
        json!({
            "rows": self.rows,
            "inputs": self.wires[INPUTS].len(),
            "aux": self.wires[AUX].len(),
            "wires": hex(wires),
            "wires_in_a": bitmap(&self.a),
            "wires_in_b": bitmap(&self.b),
            "a": hex(self.a.values),
            "b": hex(self.b.values),
        })
    }
}

impl ConstraintSystem<Scalar> for Evaluator {
    type Root = Self;

    fn alloc<F, A, AR>(&mut self, _: A, value: F) -> Result<Variable, SynthesisError>
    where
        F: FnOnce() -> Result<Scalar, SynthesisError>,
    {
        Ok(Variable(Index::Aux(self.allocate(AUX, value()?))))
    }

    fn alloc_input<F, A, AR>(&mut self, _: A, value: F) -> Result<Variable, SynthesisError>
    where
        F: FnOnce() -> Result<Scalar, SynthesisError>,
    {
        Ok(Variable(Index::Input(self.allocate(INPUTS, value()?))))
    }

    fn enforce<A, AR, LA, LB, LC>(&mut self, _: A, a: LA, b: LB, _: LC)
    where
        LA: FnOnce(LinearCombination<Scalar>) -> LinearCombination<Scalar>,
        LB: FnOnce(LinearCombination<Scalar>) -> LinearCombination<Scalar>,
    {
        self.a.add(&self.wires, a(LinearCombination::zero()));
        self.b.add(&self.wires, b(LinearCombination::zero()));
        self.rows += 1;
    }

    fn push_namespace<NR, N>(&mut self, _: N) {}

    fn pop_namespace(&mut self) {}

    fn get_root(&mut self) -> &mut Self {
        self
    }
}
