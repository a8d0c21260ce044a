//! Turns Filecoin's vanilla proofs into the matrices and witnesses that the prover takes.
//!
//! The matrices are recorded from Filecoin's own circuits. These functions serve
//! `prover/_filecoin/library.py` and change with it. One that returns a status of groth16.h sets
//! this thread's `filecoin_last_error` on failure, and none unwinds.

#[cfg(not(all(target_endian = "little", target_pointer_width = "64")))]
compile_error!("counts and scalars cross the C API as they lie in a 64-bit little-endian memory");

mod error;
mod exported;
mod gadgets;
mod job;
mod porep;
mod post;
mod recorder;
mod update;
mod vanilla;
mod wires;

use std::cell::RefCell;
use std::ffi::{c_char, CString};
use std::panic::{catch_unwind, AssertUnwindSafe};

use filecoin_proofs_api::{get_verifying_key_data, PoStType};
use storage_proofs_core::parameter_cache::{parameter_id, verifying_key_id};

use error::{Error, Result, Status};
use exported::{ExportedRecording, ExportedWitness};
use job::{Job, Request};

#[repr(C)]
pub struct Bytes {
    data: *const u8,
    size: usize,
}

#[repr(C)]
pub struct CRequest {
    /// As Curio numbers them.
    kind: u32,
    partition_index: u32,
    registered_proof: u64,
    miner_id: u64,
    vanilla_proofs: *const Bytes,
    vanilla_proof_count: usize,
    randomness: Bytes,
    comm_r_old: Bytes,
    comm_r_new: Bytes,
    comm_d_new: Bytes,
}

pub struct JobHandle {
    job: Box<dyn Job>,
    description: CString,
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).expect("it has no NUL")
}

/// Runs `make`, and hands what it made to the caller.
fn hand_over<T>(out: &mut *mut T, make: impl FnOnce() -> Result<T>) -> i32 {
    let outcome = catch_unwind(AssertUnwindSafe(make)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Err(Error::new(Status::Fault, format!("synthesis panicked: {text}")))
    });
    match outcome {
        Ok(made) => {
            *out = Box::into_raw(Box::new(made));
            0
        }
        Err(error) => {
            LAST_ERROR.set(c_string(&error.cause));
            error.status as i32
        }
    }
}

/// Valid until this thread's next failure.
#[no_mangle]
extern "C" fn filecoin_last_error() -> *const c_char {
    LAST_ERROR.with_borrow(|cause| cause.as_ptr())
}

/// Caps the threads of synthesis. It has no effect once a job has been read.
#[no_mangle]
extern "C" fn filecoin_set_threads(count: u32) {
    rayon::ThreadPoolBuilder::new().num_threads(count as usize).build_global().ok();
}

/// # Safety
/// Each pointer of the request is to as many items as it says, and none is NULL.
#[no_mangle]
unsafe extern "C" fn filecoin_job_read(request: &CRequest, job: &mut *mut JobHandle) -> i32 {
    let bytes = |of: &Bytes| std::slice::from_raw_parts(of.data, of.size);
    let proofs = std::slice::from_raw_parts(request.vanilla_proofs, request.vanilla_proof_count);
    let fields = Request {
        registered_proof: request.registered_proof,
        miner_id: request.miner_id,
        partition_index: request.partition_index,
        vanilla_proofs: proofs.iter().map(bytes).collect(),
        randomness: bytes(&request.randomness),
        comm_r_old: bytes(&request.comm_r_old),
        comm_r_new: bytes(&request.comm_r_new),
        comm_d_new: bytes(&request.comm_d_new),
    };
    hand_over(job, || read(request.kind, &fields))
}

fn read(kind: u32, request: &Request) -> Result<JobHandle> {
    let job: Box<dyn Job> = match kind {
        1 => Box::new(porep::PoRep::read(request)?),
        2 => Box::new(update::Update::read(request)?),
        3 => Box::new(post::Post::read(request, PoStType::Window)?),
        4 => Box::new(post::Post::read(request, PoStType::Winning)?),
        _ => return Err(Error::new(Status::Malformed, format!("{kind} is no kind of proof"))),
    };
    let id = job.circuit_id()?;
    let description = serde_json::json!({
        "sector_size": job.sector_size(),
        "partitions": job.partitions(),
        "params_name": parameter_id(&id),
        "vk_name": verifying_key_id(&id),
        "production_vk_digest": get_verifying_key_data(&id).map(|data| &data.digest),
    });
    Ok(JobHandle { job, description: c_string(&description.to_string()) })
}

/// JSON, which lives as long as the job.
#[no_mangle]
extern "C" fn filecoin_job_describe(job: &JobHandle) -> *const c_char {
    job.description.as_ptr()
}

/// The circuit's matrices, as a `g16_recording`.
#[no_mangle]
extern "C" fn filecoin_record(job: &JobHandle, recording: &mut *mut ExportedRecording) -> i32 {
    hand_over(recording, || job.job.record().map(Into::into))
}

/// A partition's wires, as a `g16_packed_witness`.
#[no_mangle]
extern "C" fn filecoin_synthesize(
    job: &JobHandle,
    partition: u32,
    witness: &mut *mut ExportedWitness,
) -> i32 {
    let job = &job.job;
    hand_over(witness, || {
        Ok(ExportedWitness::new(job.wires(partition as usize)?, job.padded_runs()))
    })
}

#[no_mangle]
extern "C" fn filecoin_job_free(_: Option<Box<JobHandle>>) {}

#[no_mangle]
extern "C" fn filecoin_recording_free(_: Option<Box<ExportedRecording>>) {}

#[no_mangle]
extern "C" fn filecoin_witness_free(_: Option<Box<ExportedWitness>>) {}
