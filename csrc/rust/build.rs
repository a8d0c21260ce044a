//! Links the `libgroth16_cuda.a` that buildkit says matches the sources, building it if need be.
//!
//! Cargo watches dates, and buildkit contents, so this script runs on every build. Naming an
//! archive in `GROTH16_CUDA_LIB` opts out of that, and of buildkit.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

fn main() {
    println!("cargo:rerun-if-env-changed=GROTH16_CUDA_LIB");
    let archive = match env::var_os("GROTH16_CUDA_LIB") {
        Some(path) => fs::canonicalize(path).expect("GROTH16_CUDA_LIB names no file"),
        None => {
            for watched in ["..", "../../buildkit/include", "a-file-that-never-exists"] {
                println!("cargo:rerun-if-changed={watched}");
            }
            fresh_archive()
        }
    };
    println!("cargo:rerun-if-changed={}", archive.display());
    // A copy in cargo's folder is one that `buildkit doctor` can name as linked.
    let contents = fs::read(&archive).expect("the archive cannot be read");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("libgroth16_cuda.a"), &contents).expect("the archive cannot be copied");
    link_static(&out, "groth16_cuda");

    let mark = b"__cudaRegisterFatBinary";
    if contents.windows(mark.len()).any(|window| window == mark) {
        link_static(&cuda_runtime_folder(), "cudart_static");
    }
    for library in ["stdc++", "dl", "rt", "pthread"] {
        println!("cargo:rustc-link-lib={library}");
    }
}

fn link_static(folder: &Path, name: &str) {
    println!("cargo:rustc-link-search=native={}", folder.display());
    println!("cargo:rustc-link-lib=static={name}");
}

fn fresh_archive() -> PathBuf {
    let buildkit = |verb: &str| {
        let output = Command::new("buildkit")
            .args([verb, "groth16_cuda"])
            .current_dir("..")
            .stderr(Stdio::inherit())
            .output()
            .expect("buildkit is not on PATH: install it, or set GROTH16_CUDA_LIB");
        let text = String::from_utf8_lossy(&output.stdout);
        output.status.success().then(|| PathBuf::from(text.trim_end()))
    };
    buildkit("path")
        .or_else(|| buildkit("build").and_then(|_| buildkit("path")))
        .expect("`buildkit build groth16_cuda` failed")
}

/// In the toolkit that nvcc itself names, or else in `CUDA_HOME` or NVIDIA's wheels.
fn cuda_runtime_folder() -> PathBuf {
    let after = |prefix: &str, command: &mut Command| {
        let output = command.output().ok()?;
        let text = String::from_utf8([output.stdout, output.stderr].concat()).ok()?;
        text.lines().find_map(|line| line.strip_prefix(prefix)).map(PathBuf::from)
    };
    let nvcc = env::var_os("CUDACXX").unwrap_or_else(|| "nvcc".into());
    let wheels = "import nvidia; print(*(f'={p}/cu13' for p in nvidia.__path__), sep='\\n')";
    [
        after("#$ TOP=", Command::new(nvcc).args(["--dryrun", "-c", "none.cu"])),
        env::var_os("CUDA_HOME").map(PathBuf::from),
        after("=", Command::new("python3").args(["-c", wheels])),
    ]
    .into_iter()
    .flatten()
    .flat_map(|root| [root.join("lib64"), root.join("lib")])
    .find(|folder| folder.join("libcudart_static.a").is_file())
    .expect("libcudart_static.a was not found: set CUDA_HOME")
}
