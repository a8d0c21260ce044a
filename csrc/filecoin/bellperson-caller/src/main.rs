//! `bellperson-caller VERSION PARAMS CIRCUIT PROOFS` proves with bellperson 0.26 or 0.27.
//!
//! CIRCUIT is JSON with numbers as decimal strings: `inputs` (a count), `wires`, `r`, `s`, and
//! `rows`, each three lists of [wire, coefficient]. PROOFS gets one proof with that r and s, then
//! a batch of three with random ones. bellperson's verifier must accept all four.

use std::fs::{self, File};

// Both versions take their circuits from one crate.
use bellperson_27::{Circuit, ConstraintSystem, LinearCombination, SynthesisError};
use blstrs::{Bls12, Scalar};
use ff::PrimeField;
use serde_json::Value;

#[derive(Clone, Copy)]
struct Listed<'a>(&'a Value);

fn scalar(value: &Value) -> Scalar {
    Scalar::from_str_vartime(value.as_str().unwrap()).unwrap()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn index(value: &Value) -> usize {
    value.as_u64().unwrap() as usize
}

impl Circuit<Scalar> for Listed<'_> {
    fn synthesize<CS: ConstraintSystem<Scalar>>(self, cs: &mut CS) -> Result<(), SynthesisError> {
        let mut wires = vec![CS::one()];
        for value in &list(&self.0["wires"])[1..] {
            wires.push(match wires.len() < index(&self.0["inputs"]) {
                true => cs.alloc_input(|| "", || Ok(scalar(value)))?,
                false => cs.alloc(|| "", || Ok(scalar(value)))?,
            });
        }
        let sum = |terms: &Value, zero: LinearCombination<Scalar>| {
            list(terms).iter().fold(zero, |sum, t| sum + (scalar(&t[1]), wires[index(&t[0])]))
        };
        for row in list(&self.0["rows"]) {
            cs.enforce(|| "", |a| sum(&row[0], a), |b| sum(&row[1], b), |c| sum(&row[2], c));
        }
        Ok(())
    }
}

macro_rules! prove_with {
    ($bellperson:ident, $path:expr, $circuit:expr) => {{
        use $bellperson::groth16::*;
        let key = SuprasealParameters::<Bls12>::new($path.into());
        let key = key.unwrap_or_else(|error| panic!("{error}"));
        let (circuit, r, s) = (Listed($circuit), scalar(&$circuit["r"]), scalar(&$circuit["s"]));
        let mut proofs =
            vec![
                create_proof::<Bls12, _, &SuprasealParameters<Bls12>>(circuit, &key, r, s).unwrap()
            ];
        let random = &mut rand::rngs::OsRng;
        proofs.extend(
            create_random_proof_batch::<Bls12, _, _>(vec![circuit; 3], &key, random).unwrap(),
        );

        let vk = VerifyingKey::<Bls12>::read(File::open($path).unwrap()).unwrap();
        let public = &list(&$circuit["wires"])[1..index(&$circuit["inputs"])];
        let public: Vec<_> = public.iter().map(scalar).collect();
        let mut bytes = Vec::new();
        for proof in proofs {
            assert!(verify_proof(&prepare_verifying_key(&vk), &proof, &public).unwrap());
            proof.write(&mut bytes).unwrap();
        }
        bytes
    }};
}

fn main() {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let [version, params, circuit, out] = &words[..] else { panic!("give four arguments") };
    let circuit: &Value = &serde_json::from_slice(&fs::read(circuit).unwrap()).unwrap();
    let proofs = match version.as_str() {
        "0.26" => prove_with!(bellperson_26, params, circuit),
        "0.27" => prove_with!(bellperson_27, params, circuit),
        other => panic!("no bellperson {other} is linked"),
    };
    fs::write(out, proofs).unwrap();
}
