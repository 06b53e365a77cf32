#[no_mangle]
#[inline(never)]
pub fn kept_bytes(size: usize) -> usize {
    Box::leak(vec![1u8; size].into_boxed_slice()).as_ptr() as usize
}

fn main() {
    println!("{}", kept_bytes(std::env::args().count() * 70000));
}
