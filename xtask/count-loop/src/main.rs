//! Prints the instructions and cycles counted while a later thread runs 20,000,000 instructions.

#[allow(dead_code)]
#[path = "../../../crates/trimtab-host/src/cpu/counters.rs"]
mod counters;

use counters::{Counters, Event};

fn main() -> std::io::Result<()> {
    let mut counters = Counters::open(&[std::process::id()], &[])?;
    let before = counters.read();
    let looped = std::thread::spawn(|| {
        // SAFETY: the loop touches only its own register and the flags.
        unsafe { std::arch::asm!("2: subs {0}, {0}, 1", "b.ne 2b", inout(reg) 10_000_000_u64 => _) }
    });
    looped.join().map_err(|_| std::io::Error::other("the loop panicked"))?;
    let after = counters.read();
    for event in [Event::Instructions, Event::Cycles, Event::L3Misses] {
        match after[event as usize].zip(before[event as usize]) {
            Some((after, before)) => println!("{event:?} {:.0}", after - before),
            None => println!("{event:?} absent"),
        }
    }
    Ok(())
}
