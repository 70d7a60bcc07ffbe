//! The program that libFuzzer drives. `FUZZ_TARGET` names the target.
#![no_main]

use std::sync::LazyLock;

use evenkeel_fuzz::{Target, findings};

static TARGET: LazyLock<Target> =
    LazyLock::new(|| evenkeel_fuzz::named(&std::env::var("FUZZ_TARGET").unwrap_or_default()));

libfuzzer_sys::fuzz_target!(|input: &[u8]| findings::run(*TARGET, input));
