//! For each line, spends that many rounds in a method and an inlined function.
mod till {
    pub struct Basket(pub u64);

    #[inline(always)]
    fn weigh(rounds: u64) -> u64 {
        let mut sum = 1u64;
        let mut round = 0;
        while round < rounds {
            sum = (sum ^ (sum >> 7)).wrapping_mul(31).wrapping_add(round);
            round += 1;
        }
        sum
    }

    impl Basket {
        #[inline(never)]
        pub fn pay(&self) -> u64 {
            weigh(self.0)
        }
    }
}

fn main() {
    println!("ready");
    for line in std::io::stdin().lines() {
        println!("{}", till::Basket(line.unwrap().parse().unwrap()).pay());
    }
}
