//! The program that `scripts/fuzz` builds. It writes the seeds of `$FUZZ_TARGET` to the directory
//! `$FUZZ_SEEDS`, and leaves the rest, with the command line, to libFuzzer.

#![no_main]

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs};

use spliceway_fuzz::Target;

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("FUZZ_TARGET").expect("FUZZ_TARGET is set");
    Target::named(&name).expect("FUZZ_TARGET names a target")
});

fn write_seeds() {
    let Some(dir) = env::var_os("FUZZ_SEEDS") else { return };
    for (number, seed) in TARGET.seeds().iter().enumerate() {
        fs::write(Path::new(&dir).join(number.to_string()), seed).expect("FUZZ_SEEDS is writable");
    }
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |input: &[u8]| {
    TARGET.check(input);
});
