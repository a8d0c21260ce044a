//! Recordings and witnesses in the structs of groth16.h, together with the memory they point into.

use std::ffi::c_char;
use std::ptr;

use blstrs::Scalar;
use ff::Field;

use crate::recorder::{Matrix, Part, Recording, Term};
use crate::wires::Wires;

/// `G16_BLS12_381`.
const CURVE: u32 = 2;

#[repr(C)]
struct CMatrix {
    row_starts: *const u32,
    terms: *const Term,
}

#[repr(C)]
struct CPart {
    rows: usize,
    inputs: usize,
    aux: usize,
    matrices: [CMatrix; 3],
}

#[repr(C)]
struct CRecording {
    struct_size: u32,
    curve: u32,
    name: *const c_char,
    coefficients: *const [u8; 32],
    coefficient_count: usize,
    header: CPart,
    block: CPart,
    repeats: usize,
}

/// A pointer to this is a pointer to a `g16_recording`.
#[repr(C)]
pub struct ExportedRecording(CRecording, Recording);

impl From<Recording> for ExportedRecording {
    fn from(recording: Recording) -> Self {
        let matrix =
            |of: &Matrix| CMatrix { row_starts: of.row_starts.as_ptr(), terms: of.terms.as_ptr() };
        let part = |of: &Part| CPart {
            rows: of.matrices[0].row_starts.len() - 1,
            inputs: of.inputs,
            aux: of.aux,
            matrices: of.matrices.each_ref().map(matrix),
        };
        let view = CRecording {
            struct_size: size_of::<CRecording>() as u32,
            curve: CURVE,
            name: c"the Filecoin circuit".as_ptr(),
            coefficients: recording.coefficients.as_ptr(),
            coefficient_count: recording.coefficients.len(),
            header: part(&recording.header),
            block: part(&recording.block),
            repeats: recording.repeats,
        };
        Self(view, recording)
    }
}

#[repr(C)]
struct CRun {
    count: usize,
    bits: *const u64,
    positions: *const u32,
    values: *const Scalar,
    value_count: usize,
}

#[repr(C)]
struct CWitness {
    struct_size: u32,
    montgomery: u32,
    inputs: *const Scalar,
    input_count: usize,
    runs: *const CRun,
    run_count: usize,
}

/// A pointer to this is a pointer to a `g16_packed_witness`.
#[repr(C)]
pub struct ExportedWitness(CWitness, Vec<Scalar>, Vec<CRun>, Vec<Wires>);

impl ExportedWitness {
    /// The last run stands in for any that are missing from `padded_runs`, and is not copied.
    pub fn new(wires: Vec<Wires>, padded_runs: usize) -> Self {
        let (mut inputs, mut runs) = (vec![Scalar::ONE], Vec::new());
        for index in 0..wires.len().max(padded_runs) {
            let run = &wires[index.min(wires.len() - 1)];
            inputs.extend(&run.inputs);
            runs.push(CRun {
                count: run.count,
                bits: if run.dense { ptr::null() } else { run.bits.as_ptr() },
                positions: if run.dense { ptr::null() } else { run.positions.as_ptr() },
                values: run.values.as_ptr(),
                value_count: run.values.len(),
            });
        }
        let view = CWitness {
            struct_size: size_of::<CWitness>() as u32,
            montgomery: 1,
            inputs: inputs.as_ptr(),
            input_count: inputs.len(),
            runs: runs.as_ptr(),
            run_count: runs.len(),
        };
        Self(view, inputs, runs, wires)
    }
}
