//! Prints each struct's size and each field's offset and size, for comparison with the C compiler's.

use std::mem::{size_of, size_of_val, zeroed};
use std::ptr::addr_of;

use groth16_cuda::sys::*;

macro_rules! layout {
    ($name:ident: $($field:ident)*) => {{
        // SAFETY: these structs hold only numbers and raw pointers.
        let value: $name = unsafe { zeroed() };
        let $name { $($field: _),* } = value; // Fails to compile if a field is left out.
        print!("{} {}", stringify!($name), size_of::<$name>());
        $(
            let offset = addr_of!(value.$field) as usize - addr_of!(value) as usize;
            print!(" {}@{}+{}", stringify!($field), offset, size_of_val(&value.$field));
        )*
        println!();
    }};
}

fn main() {
    layout!(g16_error: subject cause fix);
    layout!(g16_g1: x y);
    layout!(g16_g2: x y);
    layout!(g16_proof: a b c);
    layout!(g16_vk_points: curve alpha beta gamma delta ic ic_count);
    layout!(g16_options:
        struct_size backend device expected_proofs device_memory r1cs trusted_vk dense_share);
    layout!(g16_test_blinding: r s);
    layout!(g16_bitmap: words length);
    layout!(g16_assignment:
        struct_size aux_in_a inputs_in_b aux_in_b a b c rows inputs input_count aux aux_count);
}
