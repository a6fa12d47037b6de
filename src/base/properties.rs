//! The settings of every property test.

use proptest::test_runner::{Config, RngSeed};

/// A fixed seed, so that a failure is never a matter of luck. `PROPTEST_CASES` raises the count.
pub(crate) fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
