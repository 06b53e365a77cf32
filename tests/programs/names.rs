// std::hint has this from Rust 1.66 on, and Debian 12 has 1.63.
#[inline(always)]
fn black_box<T: Copy>(value: T) -> T {
    unsafe { std::ptr::read_volatile(&value) }
}

struct Summer<T>(T);

trait Work {
    fn work(&self) -> u64;
}

#[inline(always)]
fn mix(value: u64) -> u64 {
    black_box(value).rotate_left(5) ^ 0x55
}

impl<T: Copy + Into<u64>> Work for Summer<T> {
    #[inline(never)]
    fn work(&self) -> u64 {
        (0..self.0.into()).fold(0, |sum, value| mix(sum + value))
    }
}

fn main() {
    println!("{}", Summer(black_box(100_000_000u32)).work());
}
