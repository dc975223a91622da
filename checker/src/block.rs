//! Scheduling the threads of one block.

use std::{
    any::Any,
    cell::RefCell,
    panic::{AssertUnwindSafe, catch_unwind},
};

use corosensei::{Coroutine, CoroutineResult, stack::DefaultStack};
use warpfold_kernels::simt::WARP;

use crate::{Grid, Site, Thread, Violation, bus::Bus, warp};

/// A call that waits for other threads.
#[derive(Clone, Copy)]
pub(crate) struct Wait {
    pub meeting: Meeting,
    pub value: u32,
    pub site: Site,
}

/// Who is waited for, and to do what.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Meeting {
    /// The whole block, to learn the OR of their values.
    Barrier,
    /// Whichever lanes come to the same call.
    ActiveMask,
    /// The lanes of `mask`.
    Lanes { mask: u32, exchange: warp::Exchange },
}

/// Why a thread hands control back before it returns.
pub(crate) enum Pause {
    Wait(Wait),
    Fault(Box<Violation>),
}

#[derive(Clone, Copy)]
pub(crate) enum State {
    /// Can go on, with this as the result of the call that it waited in.
    Ready(u32),
    Waiting(Wait),
    Returned,
}

/// A violation, and the index of the thread to blame.
type Blame = (u32, Violation);
type Context<'s> = Coroutine<u32, Pause, (), &'s mut DefaultStack>;

/// What the threads of a block have in common.
#[derive(Clone, Copy)]
pub(crate) struct Block<'b, 'm> {
    pub grid: Grid,
    pub index: u32,
    pub bus: &'b RefCell<Bus<'m>>,
}

impl Block<'_, '_> {
    /// Runs one thread on each stack. Each warp goes as far as it can before the next one starts,
    /// so that a missing barrier tends to spoil the result.
    pub fn run(
        self,
        kernel: &dyn Fn(&Thread),
        stacks: &mut [DefaultStack],
        rng: &mut fastrand::Rng,
    ) -> Result<(), Blame> {
        let mut states = vec![State::Ready(0); stacks.len()];
        let start = |(index, stack)| {
            // SAFETY: the coroutines are dropped, which unwinds any that are unfinished, before
            // this function returns, so they outlive nothing that they borrow.
            unsafe {
                Context::with_stack_unchecked(stack, move |yielder, _| {
                    kernel(&Thread::new(self, index, yielder))
                })
            }
        };
        let mut contexts: Vec<Context> = (0..).zip(stacks).map(start).collect();

        let mut warp_starts: Vec<usize> = (0..states.len()).step_by(WARP as usize).collect();
        loop {
            rng.shuffle(&mut warp_starts);
            for &first in &warp_starts {
                let lanes = first..states.len().min(first + WARP as usize);
                run_warp(self.bus, first as u32, &mut contexts[lanes.clone()], &mut states[lanes])?;
            }
            if !pass_barrier(&mut self.bus.borrow_mut(), &mut states)? {
                return Ok(());
            }
        }
    }
}

/// Runs a warp until each of its lanes has returned or is at a barrier.
fn run_warp(
    bus: &RefCell<Bus>,
    first: u32,
    contexts: &mut [Context],
    states: &mut [State],
) -> Result<(), Blame> {
    let mut running = first;
    catch_unwind(AssertUnwindSafe(|| {
        loop {
            for lane in 0..states.len() {
                let State::Ready(reply) = states[lane] else { continue };
                running = first + lane as u32;
                states[lane] = match contexts[lane].resume(reply) {
                    CoroutineResult::Yield(Pause::Wait(wait)) => State::Waiting(wait),
                    CoroutineResult::Yield(Pause::Fault(fault)) => return Err((running, *fault)),
                    CoroutineResult::Return(()) => State::Returned,
                };
            }
            let mut bus = bus.borrow_mut();
            bus.meter.settle();
            let mut absent = |lane, site, source| bus.absent_lane(first + lane, site, source);
            if !warp::release(states, &mut absent) {
                return Ok(());
            }
        }
    }))
    .unwrap_or_else(|panic| Err((running, Violation::Panic(panic_message(&*panic)))))?;

    match warp::stuck(states) {
        Some((lane, site, absent)) => {
            Err((first + lane, Violation::Deadlock { site, absent: first + absent }))
        }
        None => Ok(()),
    }
}

/// Lets the threads through the barrier that they are at. False if they have all returned.
fn pass_barrier(bus: &mut Bus, states: &mut [State]) -> Result<bool, Blame> {
    let first_waiting = (0..).zip(&*states).find_map(|(thread, state)| match state {
        State::Waiting(wait) => Some((thread, wait.site)),
        _ => None,
    });
    let Some((waiter, site)) = first_waiting else { return Ok(false) };
    let mut any = 0;
    for (absent, state) in (0..).zip(&*states) {
        match state {
            State::Waiting(wait) if std::ptr::eq(wait.site, site) || wait.site == site => {
                any |= wait.value;
            }
            // A GPU goes on without it, so the launch does too, to show what follows.
            State::Returned => {
                bus.findings.note(waiter, Violation::SkippedBarrier { site, absent })
            }
            _ => return Err((waiter, Violation::Deadlock { site, absent })),
        }
    }
    for state in states {
        if let State::Waiting(_) = state {
            *state = State::Ready(any);
        }
    }
    bus.barrier();
    Ok(true)
}

fn panic_message(panic: &(dyn Any + Send)) -> String {
    let literal = panic.downcast_ref::<&str>().copied();
    literal.or(panic.downcast_ref::<String>().map(String::as_str)).unwrap_or("no message").into()
}
