//! Shuffles and votes among the lanes of one warp.
//!
//! The last warp of a block may be short. As on a GPU, a mask may name the lanes that it lacks,
//! and a shuffle from one of them gives garbage.

use warpfold_kernels::simt::WARP;

use crate::{
    Site,
    block::{Meeting, State, Wait},
};

/// What lanes do with each other's values.
#[derive(Clone, Copy)]
pub(crate) enum Exchange {
    /// Each takes the value of the lane that it names.
    Shuffle { source: u32 },
    /// All get the wrapping sum.
    Sum,
    /// All get one bit from each.
    Ballot,
}

/// Lanes meet if they do the same kind of exchange, whichever source each of them names.
impl PartialEq for Exchange {
    fn eq(&self, other: &Self) -> bool {
        std::mem::discriminant(self) == std::mem::discriminant(other)
    }
}

/// Gives the result of a shuffle, from its lane, its call and the absent lane that it reads from.
type Absent<'a> = &'a mut dyn FnMut(u32, Site, u32) -> u32;

/// Completes every warp operation that can be completed. Tells whether there was one.
pub(crate) fn release(lanes: &mut [State], absent: Absent) -> bool {
    let mut released = false;
    for lane in 0..lanes.len() {
        if let State::Waiting(Wait { meeting: meeting @ Meeting::Lanes { mask, .. }, .. }) =
            lanes[lane]
            && first_absent(lanes, mask, meeting).is_none()
        {
            exchange(lanes, mask, absent);
            released = true;
        }
    }
    // Last, so that every lane that can still come to the same call has done so.
    released || release_active_mask(lanes)
}

/// A lane that waits for another in vain, where it waits, and that other lane.
pub(crate) fn stuck(lanes: &[State]) -> Option<(u32, Site, u32)> {
    (0..).zip(lanes).find_map(|(lane, state)| match *state {
        State::Waiting(Wait { meeting: meeting @ Meeting::Lanes { mask, .. }, site, .. }) => {
            Some((lane, site, first_absent(lanes, mask, meeting)? as u32))
        }
        _ => None,
    })
}

fn names(mask: u32, lane: usize) -> bool {
    mask >> lane & 1 == 1
}

fn first_absent(lanes: &[State], mask: u32, meeting: Meeting) -> Option<usize> {
    (0..lanes.len()).find(|&lane| {
        names(mask, lane) && !matches!(lanes[lane], State::Waiting(wait) if wait.meeting == meeting)
    })
}

fn exchange(lanes: &mut [State], mask: u32, absent: Absent) {
    let mut values = [None; WARP as usize];
    let (mut sum, mut ballot) = (0u32, 0);
    for (lane, state) in lanes.iter().enumerate() {
        if let State::Waiting(Wait { value, .. }) = *state
            && names(mask, lane)
        {
            values[lane] = Some(value);
            sum = sum.wrapping_add(value);
            ballot |= (value & 1) << lane;
        }
    }
    for (lane, state) in lanes.iter_mut().enumerate() {
        if let State::Waiting(Wait { meeting: Meeting::Lanes { exchange, .. }, site, .. }) = *state
            && names(mask, lane)
        {
            *state = State::Ready(match exchange {
                Exchange::Shuffle { source } => match values[source as usize] {
                    Some(value) => value,
                    None => absent(lane as u32, site, source),
                },
                Exchange::Sum => sum,
                Exchange::Ballot => ballot,
            });
        }
    }
}

fn release_active_mask(lanes: &mut [State]) -> bool {
    let asks_at = |state: &State| match state {
        State::Waiting(Wait { meeting: Meeting::ActiveMask, site, .. }) => Some(*site),
        _ => None,
    };
    let Some(site) = lanes.iter().find_map(asks_at) else { return false };
    let together: Vec<_> = (0..lanes.len()).filter(|&l| asks_at(&lanes[l]) == Some(site)).collect();
    let mask = together.iter().map(|lane| 1 << lane).sum();
    for lane in together {
        lanes[lane] = State::Ready(mask);
    }
    true
}
