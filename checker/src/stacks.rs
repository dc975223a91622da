//! A pool of coroutine stacks, since mapping one costs more than running most threads.

use std::{
    io,
    sync::{Mutex, PoisonError},
};

use corosensei::stack::DefaultStack;

/// Enough to print a panic's backtrace. Only the pages that are touched take up memory.
const STACK_BYTES: usize = 1 << 20;

static POOL: Mutex<Vec<Vec<DefaultStack>>> = Mutex::new(Vec::new());

/// The stacks of one launch. They go back to the pool when dropped.
pub(crate) struct Stacks(pub Vec<DefaultStack>);

impl Stacks {
    pub fn at_least(count: usize) -> io::Result<Self> {
        let pooled = POOL.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let mut stacks = Self(pooled.unwrap_or_default());
        while stacks.0.len() < count {
            stacks.0.push(DefaultStack::new(STACK_BYTES)?);
        }
        Ok(stacks)
    }
}

impl Drop for Stacks {
    fn drop(&mut self) {
        POOL.lock().unwrap_or_else(PoisonError::into_inner).push(std::mem::take(&mut self.0));
    }
}
