//! Groth16 proofs from bellperson assignments, on CUDA or the CPU.
//!
//! The calls have the shape of supraseal-c2's: open a [`Key`] once, [`start`](Key::start) each
//! partition's [`Assignment`], and [`finish`](Job::finish) its job, which verifies the proof.
#![deny(missing_docs)]

#[cfg(not(target_endian = "little"))]
compile_error!("scalars cross the C API as little-endian bytes");

mod error;
#[doc(hidden)]
pub mod sys;

use std::ffi::{c_void, CStr, CString};
use std::mem::{size_of, transmute, MaybeUninit};
use std::ops::{Deref, DerefMut};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{ptr, slice};

use error::{bad_input, check};
pub use error::{Error, ErrorKind};

/// Four limbs, least significant first, as blst and bellperson hold a scalar.
pub type Scalar = [u64; 4];

/// This program's fingerprint, read from its own note; `None` unless buildkit linked it, as under
/// `buildkit run -- cargo build`.
pub fn fingerprint() -> Option<&'static str> {
    // SAFETY: the string is static.
    let text = unsafe { CStr::from_ptr(sys::g16_fingerprint()) };
    text.to_str().ok().filter(|hex| !hex.is_empty())
}

/// Caps the CPU threads of each later operation. 0, the default, is every core.
pub fn set_threads(count: u32) {
    // SAFETY: any count will do.
    unsafe { sys::g16_set_threads(count) }
}

/// An object of the library's, with the function that frees it.
struct Handle(*mut c_void, unsafe extern "C" fn(*mut c_void));

// SAFETY: every function of the C API may be called from any thread.
unsafe impl Send for Handle {}
unsafe impl Sync for Handle {}

impl Handle {
    fn new(
        free: unsafe extern "C" fn(*mut c_void),
        make: impl FnOnce(&mut *mut c_void) -> sys::g16_status,
    ) -> Result<Self, Error> {
        let mut object = ptr::null_mut();
        check(make(&mut object))?;
        Ok(Self(object, free))
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: this is the object's only owner.
        unsafe { self.1(self.0) }
    }
}

fn c_path(path: &Path) -> Result<CString, Error> {
    CString::new(path.as_os_str().as_bytes())
        .map_err(|_| bad_input("a path", "it holds a NUL character", "remove it"))
}

/// Zeroed scalars in host memory that uploads at full speed. Pinning is slow: reuse the buffer.
pub struct HostBuffer(Handle, usize);

impl HostBuffer {
    /// Room for `count` scalars.
    pub fn new(count: usize) -> Result<Self, Error> {
        let size = (count.max(1) as u64).saturating_mul(size_of::<Scalar>() as u64);
        // SAFETY: on success the memory holds `count` scalars, aligned as malloc's is.
        unsafe {
            let memory = Handle::new(sys::g16_host_free, |out| sys::g16_host_alloc(size, out))?;
            memory.0.cast::<Scalar>().write_bytes(0, count);
            Ok(Self(memory, count))
        }
    }
}

impl Deref for HostBuffer {
    type Target = [Scalar];

    fn deref(&self) -> &[Scalar] {
        // SAFETY: see `new`.
        unsafe { slice::from_raw_parts(self.0 .0.cast(), self.1) }
    }
}

impl DerefMut for HostBuffer {
    fn deref_mut(&mut self) -> &mut [Scalar] {
        // SAFETY: see `new`.
        unsafe { slice::from_raw_parts_mut(self.0 .0.cast(), self.1) }
    }
}

/// Where proofs are made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend {
    /// CUDA if it can be used, else the CPU.
    #[default]
    Auto = 0,
    /// Never touches a GPU.
    Cpu = 1,
    /// An error where it cannot be used.
    Cuda = 2,
}

/// How a key is loaded. Start from `Options::default()`.
#[derive(Clone, Copy, Default)]
#[non_exhaustive]
pub struct Options<'a> {
    #[allow(missing_docs)]
    pub backend: Backend,
    /// The GPU's index.
    pub device: u32,
    /// Tables are precomputed only where they pay. 0: very many.
    pub expected_proofs: u32,
    /// Bytes that may be allocated on the GPU. 0: most of what is free.
    pub device_memory: u64,
    /// The share of a witness expected to be neither 0 nor 1. 0: unknown.
    pub dense_share: f64,
    /// The key is rejected unless its own verification key equals this one.
    pub trusted_vk: Option<&'a VerifyingKey>,
}

/// A synthesised circuit. Scalars are in Montgomery form; in a bitmap, wire `i` is bit `i % 64` of
/// word `i / 64`. There is no `c`, since a satisfied circuit has `c = a * b`.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Assignment<'a> {
    pub aux_in_a: &'a [u64],
    pub inputs_in_b: &'a [u64],
    pub aux_in_b: &'a [u64],
    /// One evaluated scalar a row, with the closing row of each input.
    pub a: &'a [Scalar],
    pub b: &'a [Scalar],
    /// The constant one first.
    pub inputs: &'a [Scalar],
    pub aux: &'a [Scalar],
}

impl Assignment<'_> {
    fn to_c(self) -> Result<sys::g16_assignment, Error> {
        let refuse = |cause| bad_input("the assignment", cause, "pass it as bellperson made it");
        let bitmap = |words: &[u64], wires: &[Scalar]| match words.len() * 64 >= wires.len() {
            true => Ok(sys::g16_bitmap { words: words.as_ptr(), length: wires.len() as u64 }),
            false => Err(refuse("a bitmap has fewer bits than there are wires")),
        };
        if self.a.len() != self.b.len() {
            return Err(refuse("a and b differ in length"));
        }
        Ok(sys::g16_assignment {
            struct_size: size_of::<sys::g16_assignment>() as u32,
            aux_in_a: bitmap(self.aux_in_a, self.aux)?,
            inputs_in_b: bitmap(self.inputs_in_b, self.inputs)?,
            aux_in_b: bitmap(self.aux_in_b, self.aux)?,
            a: self.a.as_ptr().cast(),
            b: self.b.as_ptr().cast(),
            c: ptr::null(),
            rows: self.a.len() as u64,
            inputs: self.inputs.as_ptr().cast(),
            input_count: self.inputs.len() as u64,
            aux: self.aux.as_ptr().cast(),
            aux_count: self.aux.len() as u64,
        })
    }
}

/// A bellman `.params` file, resident on one backend. Threads may share it.
pub struct Key(Handle);

impl Key {
    /// Maps the file, which must stay unchanged while the key lives.
    pub fn open(path: impl AsRef<Path>, options: &Options) -> Result<Self, Error> {
        let path = c_path(path.as_ref())?;
        let options = sys::g16_options {
            struct_size: size_of::<sys::g16_options>() as u32,
            backend: options.backend as u32,
            device: options.device,
            expected_proofs: options.expected_proofs,
            device_memory: options.device_memory,
            r1cs: ptr::null(),
            trusted_vk: options.trusted_vk.map_or(ptr::null(), |vk| vk.0 .0),
            dense_share: options.dense_share,
        };
        // SAFETY: both arguments outlive the call.
        let open = |key: &mut _| unsafe { sys::g16_key_open(path.as_ptr(), &options, key) };
        Handle::new(sys::g16_key_free, open).map(Self)
    }

    /// Returns once the backend can take the next job; the assignment may then be dropped.
    pub fn start(&self, assignment: &Assignment) -> Result<Job, Error> {
        self.start_blinded(assignment, ptr::null())
    }

    /// FOR TESTS ONLY: whoever knows the paper's `r` and `s`, given plain, can test guesses at the
    /// witness.
    pub fn start_with_insecure_test_blinding(
        &self,
        assignment: &Assignment,
        r: Scalar,
        s: Scalar,
    ) -> Result<Job, Error> {
        // SAFETY: both types are 64 plain bytes.
        let blinding = unsafe { transmute::<[Scalar; 2], sys::g16_test_blinding>([r, s]) };
        self.start_blinded(assignment, &blinding)
    }

    fn start_blinded(
        &self,
        assignment: &Assignment,
        blinding: *const sys::g16_test_blinding,
    ) -> Result<Job, Error> {
        let (key, assignment) = (self.0 .0, assignment.to_c()?);
        // SAFETY: `to_c` checked the lengths, and nothing is read after the call returns.
        unsafe {
            let start = |job: &mut _| sys::g16_start_assignment(key, &assignment, blinding, job);
            let points = &*sys::g16_vk_get_points(sys::g16_key_get_vk(key));
            Ok(Job(Handle::new(sys::g16_job_free, start)?, points.ic_count as usize - 1))
        }
    }
}

/// A proof in flight. It may outlive its key, and dropping it leaks nothing.
pub struct Job(Handle, usize);

impl Job {
    /// Waits for the verified proof, and gives it with its public values, plain.
    pub fn finish(self) -> Result<(Proof, Vec<Scalar>), Error> {
        let mut proof = MaybeUninit::uninit();
        let mut public = vec![Scalar::default(); self.1];
        // SAFETY: `public` has the key's count, and success fills `proof`.
        unsafe {
            let values = public.as_mut_ptr().cast();
            check(sys::g16_finish(self.0 .0, proof.as_mut_ptr(), values, ptr::null_mut()))?;
            Ok((Proof(proof.assume_init()), public))
        }
    }
}

/// The points A, B and C.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Proof(sys::g16_proof);

impl Proof {
    /// bellman's form, which `bellperson::groth16::Proof::read` takes.
    pub fn to_bytes(&self) -> Result<[u8; 192], Error> {
        let mut bytes = [0; 192];
        // SAFETY: the buffer has the size that the call writes.
        check(unsafe { sys::g16_proof_compress(&self.0, bytes.as_mut_ptr()) })?;
        Ok(bytes)
    }

    /// From bellman's form.
    pub fn from_bytes(bytes: &[u8; 192]) -> Result<Self, Error> {
        let mut proof = MaybeUninit::uninit();
        // SAFETY: success fills `proof`.
        unsafe {
            check(sys::g16_proof_decompress(bytes.as_ptr(), proof.as_mut_ptr()))?;
            Ok(Self(proof.assume_init()))
        }
    }
}

/// Read from a `.vk`, `.params` or `.zkey` file.
pub struct VerifyingKey(Handle);

impl VerifyingKey {
    /// Checks every point.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = c_path(path.as_ref())?;
        // SAFETY: the path outlives the call.
        Handle::new(sys::g16_vk_free, |vk| unsafe { sys::g16_vk_open(path.as_ptr(), vk) }).map(Self)
    }

    /// `Ok` only for a valid proof of these plain values; else [`ErrorKind::Rejected`].
    pub fn verify(&self, proof: &Proof, public: &[Scalar]) -> Result<(), Error> {
        let (values, count) = (public.as_ptr().cast(), public.len() as u64);
        // SAFETY: the count is the slice's.
        check(unsafe { sys::g16_verify(self.0 .0, values, count, &proof.0) })
    }
}
