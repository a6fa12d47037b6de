//! The settings of every property test.

use std::fmt::Display;
use std::str::FromStr;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

/// A fixed seed, so that a failure is never a matter of luck. `PROPTEST_CASES` raises the count.
pub(crate) fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

/// Texts made of a syntax's pieces, which are given with `¦` between them. Every text may also
/// have line ends and characters of each width.
pub(crate) fn text_of(pieces: &'static str) -> impl Strategy<Value = String> {
    let pieces: Vec<&str> = pieces
        .split('¦')
        .chain([" ", "\n", "\r", "\0", "é", "\u{feff}", "😀", "a"])
        .collect();
    prop::collection::vec(prop::sample::select(pieces), 0..14).prop_map(|pieces| pieces.concat())
}

/// Whether a text that parses gives the same value after it is printed and parsed again.
pub(crate) fn survives_printing<T: FromStr + Display + PartialEq>(text: &str) -> bool {
    text.parse::<T>().ok().is_none_or(|value| {
        value
            .to_string()
            .parse::<T>()
            .is_ok_and(|again| again == value)
    })
}
