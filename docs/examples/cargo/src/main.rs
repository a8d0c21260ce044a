fn main() {
    println!("window {}", kernels::window_bits());
}
