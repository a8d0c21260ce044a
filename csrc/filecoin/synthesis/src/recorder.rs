//! Records the matrices of a stock circuit, as a header and one block that repeats.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

use bellperson::{Circuit, ConstraintSystem, Index, LinearCombination, SynthesisError, Variable};
use blstrs::Scalar;
use rayon::prelude::*;

use crate::error::{require, Error, Result, Status};

/// `G16_AUX`.
const AUX: u32 = 1 << 31;

#[repr(C)]
pub struct Term {
    wire: u32,
    coefficient: u32,
}

pub struct Matrix {
    pub row_starts: Vec<u32>,
    pub terms: Vec<Term>,
}

impl Default for Matrix {
    fn default() -> Self {
        Self { row_starts: vec![0], terms: Vec::new() }
    }
}

#[derive(Default)]
pub struct Part {
    pub inputs: usize,
    pub aux: usize,
    pub matrices: [Matrix; 3],
}

#[derive(Default)]
pub struct Recording {
    /// Plain, little-endian.
    pub coefficients: Vec<[u8; 32]>,
    pub header: Part,
    pub block: Part,
    pub repeats: usize,
}

impl Recording {
    /// Writes the copies out, for blocks that differ in which of the header's auxiliaries they
    /// read: where the first reads `aux`, another reads `in_header(copy, aux)`.
    pub fn unrolled(self, in_header: impl Fn(usize, usize) -> usize + Sync) -> Self {
        let Self { coefficients, mut header, block, repeats } = self;
        assert_eq!(block.inputs, 0, "only auxiliaries are renumbered");
        let header_aux = header.aux;
        let moved = |copy: usize, wire: u32| match wire.checked_sub(AUX).map(|aux| aux as usize) {
            None => wire,
            Some(aux) if aux < header_aux => AUX | in_header(copy, aux) as u32,
            Some(aux) => AUX | (aux + copy * block.aux) as u32,
        };
        for (whole, one) in header.matrices.iter_mut().zip(&block.matrices) {
            whole.terms.reserve_exact(repeats * one.terms.len());
            for copy in 0..repeats {
                let first = whole.terms.len();
                let start = |&at: &u32| term_count(first + at as usize);
                whole.row_starts.extend(one.row_starts[1..].iter().map(start));
                let term = |of: &Term| Term { wire: moved(copy, of.wire), ..*of };
                whole.terms.par_extend(one.terms.par_iter().map(term));
            }
        }
        header.aux += repeats * block.aux;
        Self { coefficients, header, ..Self::default() }
    }
}

fn term_count(count: usize) -> u32 {
    count.try_into().expect("under 2^32 terms")
}

/// Runs the circuit up to its second block. Block i opens with the namespace `name(i)`.
pub fn record_repeated(
    circuit: impl Circuit<Scalar>,
    name: fn(usize) -> String,
    repeats: usize,
) -> Result<Recording> {
    let mut recorder = Recorder { block_names: [name(0), name(1)], ..Recorder::default() };
    recorder.recording.header.inputs = 1;
    let outcome = circuit.synthesize(&mut recorder);
    if recorder.blocks_begun < 2 {
        outcome.map_err(|error| Error::new(Status::Fault, error))?;
    }
    require!(Fault, recorder.blocks_begun > 0, "the circuit has no namespace {}", name(0));
    Ok(Recording { repeats, ..recorder.recording })
}

#[derive(Default)]
struct Recorder {
    recording: Recording,
    /// By a coefficient's Montgomery limbs.
    pool: HashMap<[u64; 4], u32, BuildHasherDefault<LimbHasher>>,
    block_names: [String; 2],
    blocks_begun: usize,
    depth: usize,
    past_the_block: Part,
}

impl Recorder {
    fn part(&mut self) -> &mut Part {
        match self.blocks_begun {
            0 => &mut self.recording.header,
            1 => &mut self.recording.block,
            _ => &mut self.past_the_block,
        }
    }

    fn add_row(&mut self, matrix: usize, row: LinearCombination<Scalar>) {
        for (variable, &value) in row.iter() {
            let wire = match variable.0 {
                Index::Input(index) => index as u32,
                Index::Aux(index) => AUX | index as u32,
            };
            let coefficients = &mut self.recording.coefficients;
            let limbs = blst::blst_fr::from(value).l;
            let coefficient = *self.pool.entry(limbs).or_insert_with(|| {
                coefficients.push(value.to_bytes_le());
                coefficients.len() as u32 - 1
            });
            self.part().matrices[matrix].terms.push(Term { wire, coefficient });
        }
        let matrix = &mut self.part().matrices[matrix];
        matrix.row_starts.push(term_count(matrix.terms.len()));
    }
}

type Allocated = std::result::Result<Variable, SynthesisError>;

impl ConstraintSystem<Scalar> for Recorder {
    type Root = Self;

    fn alloc<F, A, AR>(&mut self, _: A, _: F) -> Allocated {
        if self.blocks_begun > 1 {
            return Err(SynthesisError::AssignmentMissing); // Any error stops the circuit.
        }
        self.part().aux += 1;
        Ok(Variable(Index::Aux(self.recording.header.aux + self.recording.block.aux - 1)))
    }

    fn alloc_input<F, A, AR>(&mut self, _: A, _: F) -> Allocated {
        self.part().inputs += 1;
        Ok(Variable(Index::Input(self.recording.header.inputs + self.recording.block.inputs - 1)))
    }

    fn enforce<A, AR, LA, LB, LC>(&mut self, _: A, a: LA, b: LB, c: LC)
    where
        LA: FnOnce(LinearCombination<Scalar>) -> LinearCombination<Scalar>,
        LB: FnOnce(LinearCombination<Scalar>) -> LinearCombination<Scalar>,
        LC: FnOnce(LinearCombination<Scalar>) -> LinearCombination<Scalar>,
    {
        self.add_row(0, a(LinearCombination::zero()));
        self.add_row(1, b(LinearCombination::zero()));
        self.add_row(2, c(LinearCombination::zero()));
    }

    fn push_namespace<NR: Into<String>, N: FnOnce() -> NR>(&mut self, name: N) {
        // Formatting a name costs more than the rest of a gadget, and no block lies deeper.
        if self.depth < 2 && self.block_names.get(self.blocks_begun) == Some(&name().into()) {
            self.blocks_begun += 1;
        }
        self.depth += 1;
    }

    fn pop_namespace(&mut self) {
        self.depth -= 1;
    }

    fn get_root(&mut self) -> &mut Self {
        self
    }
}

/// Coefficients come from the circuit, never from a request, so a plain mix of limbs will do.
#[derive(Default)]
struct LimbHasher(u64);

impl Hasher for LimbHasher {
    fn write(&mut self, bytes: &[u8]) {
        for limb in bytes.as_chunks().0 {
            self.0 = (self.0 ^ u64::from_le_bytes(*limb)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            self.0 ^= self.0 >> 32;
        }
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
