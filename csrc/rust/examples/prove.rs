//! prove KEY VK FOLDER: proves the assignment whose arrays are the files in FOLDER, as two
//! partitions, and writes FOLDER/proofs. The first takes its blinding from FOLDER/blinding.

use std::error::Error;
use std::path::Path;
use std::{env, fs, io, process};

use groth16_cuda::{Assignment, HostBuffer, Key, Options, Proof, Scalar, VerifyingKey};

fn words(path: &Path) -> io::Result<Vec<u64>> {
    let word = |bytes: &[u8]| u64::from_le_bytes(bytes.try_into().unwrap());
    Ok(fs::read(path)?.chunks_exact(8).map(word).collect())
}

fn scalars(path: &Path) -> Result<HostBuffer, Box<dyn Error>> {
    let words = words(path)?;
    let mut buffer = HostBuffer::new(words.len() / 4)?;
    for (scalar, limbs) in buffer.iter_mut().zip(words.chunks_exact(4)) {
        *scalar = Scalar::try_from(limbs)?;
    }
    Ok(buffer)
}

fn prove(key: &str, vk: &str, folder: &Path) -> Result<(), Box<dyn Error>> {
    let vk = VerifyingKey::open(vk)?;
    let mut options = Options::default();
    options.expected_proofs = 2;
    options.trusted_vk = Some(&vk);
    let key = Key::open(key, &options)?;

    let jobs = {
        let blinding = scalars(&folder.join("blinding"))?;
        let assignment = Assignment {
            aux_in_a: &words(&folder.join("aux_in_a"))?,
            inputs_in_b: &words(&folder.join("inputs_in_b"))?,
            aux_in_b: &words(&folder.join("aux_in_b"))?,
            a: &scalars(&folder.join("a"))?,
            b: &scalars(&folder.join("b"))?,
            inputs: &scalars(&folder.join("inputs"))?,
            aux: &scalars(&folder.join("aux"))?,
        };
        let first = key.start_with_insecure_test_blinding(&assignment, blinding[0], blinding[1])?;
        [first, key.start(&assignment)?]
    }; // The arrays are freed here, and the proofs finish without them.

    let mut proofs = Vec::new();
    for job in jobs {
        let (proof, public) = job.finish()?;
        let bytes = proof.to_bytes()?;
        vk.verify(&Proof::from_bytes(&bytes)?, &public)?;
        proofs.extend(bytes);
    }
    Ok(fs::write(folder.join("proofs"), proofs)?)
}

fn main() {
    println!("{}", groth16_cuda::fingerprint().unwrap_or("unknown"));
    let result = match &env::args().skip(1).collect::<Vec<_>>()[..] {
        [key, vk, folder] => prove(key, vk, Path::new(folder)),
        _ => Err("usage: prove KEY VK FOLDER".into()),
    };
    if let Err(error) = result {
        eprintln!("error: {error}");
        process::exit(1);
    }
}
