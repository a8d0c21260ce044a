//! Compiles the kernels. Like many build scripts, it tells cargo of the .cu and not of its header.

use std::{env, process::Command};

fn run(command: &mut Command) -> String {
    let output = command.output().expect("the tool is not on PATH");
    let text = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(output.status.success(), "{text}");
    text
}

fn main() {
    let out = env::var("OUT_DIR").unwrap();
    let object = format!("{out}/msm.o");
    let mut nvcc = Command::new("nvcc");
    nvcc.args(["-arch=sm_80", "-Xcompiler=-fPIC", "-c", "cuda/msm.cu", "-o", &object]);
    if env::var_os("CARGO_FEATURE_FAST").is_some() {
        nvcc.arg("-DFAST");
    }
    run(&mut nvcc);
    run(Command::new("ar").args(["crs", &format!("{out}/libgroth16_cuda.a"), &object]));

    let steps = run(nvcc.arg("--dryrun"));
    let toolkit = steps.lines().find_map(|line| line.strip_prefix("#$ TOP=")).unwrap();
    for folder in [out, format!("{toolkit}/lib64"), format!("{toolkit}/lib")] {
        println!("cargo:rustc-link-search=native={folder}");
    }
    for library in ["static=groth16_cuda", "static=cudart_static", "stdc++"] {
        println!("cargo:rustc-link-lib={library}");
    }
    println!("cargo:rerun-if-changed=cuda/msm.cu");
}
