//! The part of `groth16.h` that this crate calls, which documents it. Not a public interface.
#![allow(missing_docs, non_camel_case_types)]

use std::ffi::c_void;
use std::os::raw::c_char;

pub type g16_status = i32;

#[repr(C)]
pub struct g16_error {
    pub subject: *const c_char,
    pub cause: *const c_char,
    pub fix: *const c_char,
}

#[repr(C)]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct g16_g1 {
    pub x: [u8; 48],
    pub y: [u8; 48],
}

#[repr(C)]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct g16_g2 {
    pub x: [[u8; 48]; 2],
    pub y: [[u8; 48]; 2],
}

#[repr(C)]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct g16_proof {
    pub a: g16_g1,
    pub b: g16_g2,
    pub c: g16_g1,
}

#[repr(C)]
pub struct g16_vk_points {
    pub curve: u32,
    pub alpha: g16_g1,
    pub beta: g16_g2,
    pub gamma: g16_g2,
    pub delta: g16_g2,
    pub ic: *const g16_g1,
    pub ic_count: u64,
}

#[repr(C)]
pub struct g16_options {
    pub struct_size: u32,
    pub backend: u32,
    pub device: u32,
    pub expected_proofs: u32,
    pub device_memory: u64,
    pub r1cs: *const c_char,
    pub trusted_vk: *const c_void,
    pub dense_share: f64,
}

#[repr(C)]
pub struct g16_test_blinding {
    pub r: [u8; 32],
    pub s: [u8; 32],
}

#[repr(C)]
pub struct g16_bitmap {
    pub words: *const u64,
    pub length: u64,
}

#[repr(C)]
pub struct g16_assignment {
    pub struct_size: u32,
    pub aux_in_a: g16_bitmap,
    pub inputs_in_b: g16_bitmap,
    pub aux_in_b: g16_bitmap,
    pub a: *const c_void,
    pub b: *const c_void,
    pub c: *const c_void,
    pub rows: u64,
    pub inputs: *const c_void,
    pub input_count: u64,
    pub aux: *const c_void,
    pub aux_count: u64,
}

extern "C" {
    pub fn g16_last_error() -> *const g16_error;
    pub fn g16_fingerprint() -> *const c_char;
    pub fn g16_set_threads(count: u32);
    pub fn g16_host_alloc(size: u64, memory: *mut *mut c_void) -> g16_status;
    pub fn g16_host_free(memory: *mut c_void);
    pub fn g16_proof_compress(proof: *const g16_proof, bytes: *mut u8) -> g16_status;
    pub fn g16_proof_decompress(bytes: *const u8, proof: *mut g16_proof) -> g16_status;
    pub fn g16_vk_open(path: *const c_char, vk: *mut *mut c_void) -> g16_status;
    pub fn g16_vk_free(vk: *mut c_void);
    pub fn g16_vk_get_points(vk: *const c_void) -> *const g16_vk_points;
    pub fn g16_verify(
        vk: *const c_void,
        public_values: *const c_void,
        count: u64,
        proof: *const g16_proof,
    ) -> g16_status;
    pub fn g16_key_open(
        path: *const c_char,
        options: *const g16_options,
        key: *mut *mut c_void,
    ) -> g16_status;
    pub fn g16_key_free(key: *mut c_void);
    pub fn g16_key_get_vk(key: *const c_void) -> *const c_void;
    pub fn g16_start_assignment(
        key: *mut c_void,
        assignment: *const g16_assignment,
        blinding: *const g16_test_blinding,
        job: *mut *mut c_void,
    ) -> g16_status;
    pub fn g16_finish(
        job: *mut c_void,
        proof: *mut g16_proof,
        public_values: *mut c_void,
        timings: *mut *mut c_char,
    ) -> g16_status;
    pub fn g16_job_free(job: *mut c_void);
}
