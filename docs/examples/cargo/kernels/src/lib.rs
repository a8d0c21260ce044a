extern "C" {
    fn msm_window_bits() -> i32;
}

pub fn window_bits() -> i32 {
    unsafe { msm_window_bits() }
}
