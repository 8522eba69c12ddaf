// Rust with no markers. It calls `price` as often as its argument says, and every fourth call panics.
mod shop {
    #[inline(never)]
    pub fn price(item: u64) -> u64 {
        if item % 4 == 0 {
            panic!("sold out");
        }
        item * 3
    }

    #[inline(never)]
    pub fn checkout(item: u64) -> u64 {
        std::panic::catch_unwind(|| price(item)).unwrap_or(1)
    }
}

fn main() {
    let count: u64 = std::env::args().nth(1).unwrap().parse().unwrap();

    std::panic::set_hook(Box::new(|_| {}));
    println!("{}", (0..count).map(shop::checkout).sum::<u64>());
}
