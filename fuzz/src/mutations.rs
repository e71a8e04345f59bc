//! Each target on its seeds, and on seeded mutations of them.

use std::panic::catch_unwind;

use fastrand::Rng;

use crate::Target;

const EXTREMES: [i64; 5] = [0, -1, i64::MAX, i64::MIN, 0x3939_3939_3939_3939];

fn mutate(input: &mut Vec<u8>, rng: &mut Rng) {
    let at = rng.usize(..input.len());
    let span = at..input.len().min(at + (1 << rng.u8(..4)));
    match rng.u8(..10) {
        0 => input.truncate(at + 1),
        1 => _ = input.splice(at..at, input[span].to_vec()),
        2 => _ = input.splice(span, [rng.u8(..)]),
        3 | 4 => input[at] ^= 1 << rng.u8(..8),
        5 => input[at] = rng.u8(..),
        _ => {
            let extreme = rng.choice(EXTREMES).unwrap().to_be_bytes();
            input[span.clone()].copy_from_slice(&extreme[..span.len()]);
        }
    }
}

fn survives(name: &str, mutants: usize) {
    let target = Target::named(name).unwrap();
    let check = |input: &[u8]| {
        let outcome = catch_unwind(|| target.check(input));
        outcome.unwrap_or_else(|_| panic!("the input was b\"{}\"", input.escape_ascii()))
    };
    let (seeds, mut rng) = (target.seeds(), Rng::with_seed(1));
    for seed in &seeds {
        assert!(check(seed), "the seed b\"{}\" is refused", seed.escape_ascii());
    }
    let mut accepted = 0;
    for seed in seeds.iter().cycle().take(mutants) {
        let mut input = seed.clone();
        (0..rng.u8(1..4)).for_each(|_| mutate(&mut input, &mut rng));
        accepted += usize::from(check(&input));
    }
    assert!((mutants / 50..mutants).contains(&accepted), "{accepted} of {mutants} were accepted");
}

#[test]
fn requests() {
    survives("requests", 20_000);
}

#[test]
fn batches() {
    survives("batches", 5_000);
}

#[test]
fn sasl() {
    survives("sasl", 1_000);
}

#[test]
fn nodes() {
    survives("nodes", 5_000);
}

#[test]
fn files() {
    survives("files", 600);
}
