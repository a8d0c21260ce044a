//! Test sectors, keys, synthesis and verdicts from Filecoin's own code, to judge the prover by.
//!
//! It shares no code with the synthesis library. `prover filecoin bench` and the tests run it.

/// Calls a generic function for the tree of a sector size.
macro_rules! for_sector_size {
    ($size:expr, $function:ident $arguments:tt) => {
        match $size >> 30 {
            32 => $function::<filecoin_proofs::SectorShapeSub8> $arguments,
            64 => $function::<filecoin_proofs::SectorShapeTop2> $arguments,
            _ => $function::<filecoin_proofs::SectorShapeBase> $arguments,
        }
    };
}

mod case;
mod keys;
mod sealed;
mod sparse;
mod sparse_tree;
mod synthesis;
mod verdict;

use std::path::Path;
use std::process::ExitCode;
use std::{env, fs};

use anyhow::{bail, Result};

use case::Case;

const USAGE: &str = "usage: filecoin-reference FOLDER COMMAND, where FOLDER holds the test keys
  keys CASE                    make the key of a 2 KiB case, as paramcache does
  sealed OUT                   seal 2 KiB sectors in OUT, and write a case of each kind there
  sparse KIND BYTES CASE       make up a case without sealing
  synthesize CASE PARTITION    print digests of what bellperson would hand to a prover
  verify PROOF CASE...         exit 0 if the proof is accepted, and 1 if not";

fn run(words: &[&str]) -> Result<bool> {
    let [folder, command @ ..] = words else { bail!(USAGE) };
    // Test keys bear the names of the network's, so the default folder is never used.
    env::set_var("FIL_PROOFS_PARAMETER_CACHE", folder);
    env::set_var("FIL_PROOFS_PARENT_CACHE", Path::new(folder).join("parents"));
    env::set_var("FIL_PROOFS_VERIFY_PRODUCTION_PARAMS", "false");
    match command {
        ["keys", case] => keys::generate(&Case::read(case)?)?,
        ["sealed", out] => sealed::write_cases(Path::new(out))?,
        ["sparse", kind, bytes, case] => sparse::case(kind, bytes.parse()?)?.write(case)?,
        ["synthesize", case, partition] => {
            println!("{}", synthesis::digests(&Case::read(case)?, partition.parse()?)?);
        }
        ["verify", proof, cases @ ..] if !cases.is_empty() => {
            let cases = cases.iter().map(Case::read).collect::<Result<Vec<_>>>()?;
            return verdict::accepts(&cases, &fs::read(proof)?);
        }
        _ => bail!(USAGE),
    }
    Ok(true)
}

fn main() -> ExitCode {
    let words: Vec<String> = env::args().skip(1).collect();
    match run(&words.iter().map(String::as_str).collect::<Vec<_>>()) {
        Ok(yes) => ExitCode::from(u8::from(!yes)),
        Err(error) => {
            eprintln!("{error:#}");
            ExitCode::from(2)
        }
    }
}
