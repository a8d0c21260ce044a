//! Stands in for the `supraseal-c2` crate, so that bellperson 0.26 and 0.27 prove with groth16-cuda.
//!
//! bellperson gives these functions no way to fail, so they panic with the cause. Unlike the
//! original's, each proof has been verified by the time they return.
#![deny(missing_docs)]

use std::any::type_name;
use std::collections::BTreeMap;
use std::mem::{size_of, transmute_copy};
use std::path::PathBuf;
use std::slice;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use blst::{blst_fr, blst_p1_affine, blst_p2_affine, BLST_ERROR::BLST_SUCCESS};
pub use groth16_cuda::{fingerprint, Error};
use groth16_cuda::{Key, Options, Scalar};

/// A loaded `.params` file. Clones share it, and the default holds none.
#[derive(Clone, Default)]
pub struct SRS(Option<Arc<Key>>);

fn cached_keys() -> MutexGuard<'static, BTreeMap<PathBuf, Arc<Key>>> {
    static KEYS: Mutex<BTreeMap<PathBuf, Arc<Key>>> = Mutex::new(BTreeMap::new());
    KEYS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl SRS {
    /// With `cache`, the key stays loaded for later calls with this path, until it is evicted.
    pub fn try_new(srs_path: PathBuf, cache: bool) -> Result<Self, Error> {
        if let Some(key) = cached_keys().get(&srs_path) {
            return Ok(Self(Some(key.clone())));
        }
        let key = Arc::new(Key::open(&srs_path, &Options::default())?);
        if cache {
            cached_keys().insert(srs_path, key.clone());
        }
        Ok(Self(Some(key)))
    }

    /// Takes the key out of the cache. It is freed with its last clone.
    pub fn evict(&self) {
        if let Some(key) = &self.0 {
            cached_keys().retain(|_, cached| !Arc::ptr_eq(cached, key));
        }
    }
}

/// One synthesised circuit, as bellperson 0.27 fills it in. `c` and the popcounts are not read.
#[repr(C)]
#[allow(missing_docs)]
pub struct Assignment<S> {
    pub a_aux_density: *const usize,
    pub a_aux_bit_len: usize,
    pub a_aux_popcount: usize,
    pub b_inp_density: *const usize,
    pub b_inp_bit_len: usize,
    pub b_inp_popcount: usize,
    pub b_aux_density: *const usize,
    pub b_aux_bit_len: usize,
    pub b_aux_popcount: usize,
    pub a: *const S,
    pub b: *const S,
    pub c: *const S,
    pub abc_size: usize,
    pub inp_assignment_data: *const S,
    pub inp_assignment_size: usize,
    pub aux_assignment_data: *const S,
    pub aux_assignment_size: usize,
}

/// What bellperson 0.27 calls. The original declares it safe, though it trusts the pointers.
pub fn generate_groth16_proofs<S, PR>(
    provers: &[Assignment<S>],
    r_s: &[S],
    s_s: &[S],
    proofs: &mut [PR],
    srs: &SRS,
) {
    // SAFETY: bellperson keeps the arrays alive during the call, and gives their own lengths.
    let assignments = provers.iter().map(|each| unsafe {
        groth16_cuda::Assignment {
            aux_in_a: view(each.a_aux_density, each.a_aux_bit_len.div_ceil(64)),
            inputs_in_b: view(each.b_inp_density, each.b_inp_bit_len.div_ceil(64)),
            aux_in_b: view(each.b_aux_density, each.b_aux_bit_len.div_ceil(64)),
            a: view(each.a, each.abc_size),
            b: view(each.b, each.abc_size),
            inputs: view(each.inp_assignment_data, each.inp_assignment_size),
            aux: view(each.aux_assignment_data, each.aux_assignment_size),
        }
    });
    prove(assignments, r_s, s_s, proofs, srs);
}

/// What bellperson 0.26 calls: a pointer for each circuit, and bitmaps that all of them share.
#[allow(clippy::too_many_arguments)]
pub fn generate_groth16_proof<S, D, PR>(
    a: &[*const S],
    b: &[*const S],
    _c: &[*const S],
    rows: usize,
    inputs: &[*const S],
    aux: &[*const S],
    input_count: usize,
    aux_count: usize,
    aux_in_a: &[D],
    inputs_in_b: &[D],
    aux_in_b: &[D],
    _aux_in_a_popcount: usize,
    _inputs_in_b_popcount: usize,
    _aux_in_b_popcount: usize,
    circuit_count: usize,
    r_s: &[S],
    s_s: &[S],
    proofs: &mut [PR],
    srs: &SRS,
) {
    // SAFETY: as in `generate_groth16_proofs`.
    let assignments = (0..circuit_count).map(|i| unsafe {
        groth16_cuda::Assignment {
            aux_in_a: view(aux_in_a.as_ptr(), aux_in_a.len()),
            inputs_in_b: view(inputs_in_b.as_ptr(), inputs_in_b.len()),
            aux_in_b: view(aux_in_b.as_ptr(), aux_in_b.len()),
            a: view(a[i], rows),
            b: view(b[i], rows),
            inputs: view(inputs[i], input_count),
            aux: view(aux[i], aux_count),
        }
    });
    prove(assignments, r_s, s_s, proofs, srs);
}

/// bellperson's `Proof<Bls12>`, whose coordinates are in Montgomery form as blst's are.
#[repr(C)]
#[derive(Default)]
struct RawProof(blst_p1_affine, blst_p2_affine, blst_p1_affine);

/// The callers' types have no bounds, so their size is all that can be checked.
fn assert_same_size<Theirs, Ours>() {
    let name = type_name::<Theirs>();
    assert_eq!(size_of::<Theirs>(), size_of::<Ours>(), "{name} is not of BLS12-381's size");
}

/// # Safety
/// `data` points to `count` items that outlive the slice, and are plain 64-bit words.
unsafe fn view<'a, Theirs, Ours>(data: *const Theirs, count: usize) -> &'a [Ours] {
    assert_same_size::<Theirs, Ours>();
    if count == 0 {
        return &[];
    }
    assert!(data.cast::<Ours>().is_aligned(), "{} is not aligned", type_name::<Theirs>());
    slice::from_raw_parts(data.cast(), count)
}

fn prove<'a, S, PR>(
    assignments: impl ExactSizeIterator<Item = groth16_cuda::Assignment<'a>>,
    r_s: &[S],
    s_s: &[S],
    proofs: &mut [PR],
    srs: &SRS,
) {
    assert_same_size::<PR, RawProof>();
    let counts = [r_s.len(), s_s.len(), proofs.len()];
    assert_eq!(counts, [assignments.len(); 3], "each circuit needs an r, an s and a proof");
    let key = srs.0.as_ref().expect("the SRS holds no key: make it with SRS::try_new");

    // Each upload overlaps the proof before it. The blinding is the caller's, drawn at random.
    let start = |(i, assignment)| {
        key.start_with_insecure_test_blinding(&assignment, plain(&r_s[i]), plain(&s_s[i]))
    };
    let jobs: Vec<_> = assignments.enumerate().map(start).collect();
    for (i, (job, out)) in jobs.into_iter().zip(proofs).enumerate() {
        let bytes = job.and_then(|job| job.finish()?.0.to_bytes());
        let bytes = bytes.unwrap_or_else(|error| panic!("circuit {i} was not proved: {error}"));
        // SAFETY: the sizes are equal. The place is uninitialised, so nothing in it is dropped.
        unsafe { (out as *mut PR).cast::<RawProof>().write_unaligned(uncompressed(&bytes)) };
    }
}

fn plain<S>(montgomery: &S) -> Scalar {
    assert_same_size::<S, blst_fr>();
    let mut limbs = Scalar::default();
    // SAFETY: both are four limbs.
    unsafe { blst::blst_uint64_from_fr(limbs.as_mut_ptr(), &transmute_copy(montgomery)) };
    limbs
}

fn uncompressed(bytes: &[u8; 192]) -> RawProof {
    let mut proof = RawProof::default();
    // SAFETY: the points take 48, 96 and 48 bytes.
    let outcomes = unsafe {
        [
            blst::blst_p1_uncompress(&mut proof.0, bytes.as_ptr()),
            blst::blst_p2_uncompress(&mut proof.1, bytes[48..].as_ptr()),
            blst::blst_p1_uncompress(&mut proof.2, bytes[144..].as_ptr()),
        ]
    };
    assert_eq!(outcomes, [BLST_SUCCESS; 3], "blst refuses a verified proof");
    proof
}
