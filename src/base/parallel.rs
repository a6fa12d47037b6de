//! Spreads independent file work over the machine's cores.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::base::error::Result;

/// Maps `items` in order. The first failure, by position, is the result.
pub(crate) fn map<T: Sync, U: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    let threads = if items.len() < 4 {
        1
    } else {
        std::thread::available_parallelism().map_or(1, |cores| cores.get().min(8))
    };
    map_on(threads, items, work)
}

/// The same on a given number of threads, this one included.
pub(crate) fn map_on<T: Sync, U: Send>(
    threads: usize,
    items: &[T],
    work: impl Fn(&T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    let next = AtomicUsize::new(0);
    let drain = || {
        let claims = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        claims
            .map_while(|index| Some((index, work(items.get(index)?))))
            .collect::<Vec<_>>()
    };
    let helpers = threads.min(items.len()).saturating_sub(1);
    let mut done = std::thread::scope(|scope| {
        // A helper that cannot start only makes the others do more.
        let helpers: Vec<_> = (0..helpers)
            .flat_map(|_| std::thread::Builder::new().spawn_scoped(scope, drain))
            .collect();
        let mut done = drain();
        for helper in helpers {
            done.extend(
                helper
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            );
        }
        done
    });
    done.sort_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, result)| result).collect()
}
